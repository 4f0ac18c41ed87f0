/* Prints strings, numbers and jsonb exactly as the server does, in a fraction of its time. */
#ifndef OUTBOX_JSON_PRINT_H
#define OUTBOX_JSON_PRINT_H

#include "lib/stringinfo.h"
#include "utils/jsonb.h"

#include "format/bytes.h"

extern void json_print_string(StringInfo out, Bytes text);
extern void json_print_number(StringInfo out, const char *printed);
extern void json_print_numeric(StringInfo out, Datum numeric);
extern void json_print_jsonb(StringInfo out, const Jsonb *json);

/* Like the others here, it may leave the text without a zero byte at its end. */
static inline void
json_print_raw(StringInfo out, const char *data, int length)
{
	if (length >= out->maxlen - out->len)
		enlargeStringInfo(out, length);
	memcpy(out->data + out->len, data, length);
	out->len += length;
}

#define json_print_literal(out, literal) json_print_raw(out, literal, sizeof(literal) - 1)

#endif
