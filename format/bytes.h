/* A run of bytes that belongs to someone else, or none at all, which Kafka tells from an empty one. */
#ifndef OUTBOX_BYTES_H
#define OUTBOX_BYTES_H

#include "compat.h"

#include <stdckdint.h>

#include "fmgr.h"
#include "mb/pg_wchar.h"

typedef struct Bytes
{
	const char *data; /* NULL for none */
	int length;
} Bytes;

constexpr Bytes NO_BYTES = {};

/* Room for `count` items and `extra` bytes, where the count comes from outside. It fits a Bytes. */
static inline int
bytes_needed(Size count, Size item_size, Size extra)
{
	int size;

	if (ckd_mul(&size, count, item_size) || ckd_add(&size, size, extra))
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("%zu items of %zu bytes are too many to hold in memory", count, item_size));
	return size;
}

static inline Bytes
bytes_of_string(const char *string)
{
	return (Bytes) {string, (int) strlen(string)};
}

static inline Bytes
bytes_of_varlena(Datum datum)
{
	struct varlena *value = PG_DETOAST_DATUM_PACKED(datum);

	return (Bytes) {VARDATA_ANY(value), (int) VARSIZE_ANY_EXHDR(value)};
}

static inline Bytes
bytes_copy(Bytes bytes)
{
	return bytes.data != nullptr
			   ? (Bytes) {memcpy(palloc(bytes.length), bytes.data, bytes.length), bytes.length}
			   : bytes;
}

static inline bool
bytes_equal(Bytes a, Bytes b)
{
	return a.length == b.length && memcmp(a.data, b.data, a.length) == 0;
}

/* Raises the server's own error for text that has no UTF-8 form. */
static inline Bytes
bytes_to_utf8(Bytes text)
{
	if (text.data == nullptr)
		return text;
	const char *converted = pg_server_to_any(text.data, text.length, PG_UTF8);
	return converted == text.data ? text : bytes_of_string(converted);
}

#endif
