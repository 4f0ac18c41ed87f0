/* Writes the values that hold no others. */
#ifndef OUTBOX_AVRO_SCALAR_H
#define OUTBOX_AVRO_SCALAR_H

#include "lib/stringinfo.h"

#include "format/avro_type.h"

/* Compared by address. Any other problem is the rest of a sentence about the value. */
extern const char avro_wrong_kind[];

extern void avro_write_long(StringInfo out, int64 value);
extern void avro_write_bytes(StringInfo out, Bytes bytes);

/* These return NULL, or the problem. A default has the specification's form, which knows no logical types. */
[[nodiscard]] extern const char *avro_write_scalar(StringInfo out, const AvroType *type,
												   const AvroInput *input);
[[nodiscard]] extern const char *avro_write_default(StringInfo out, const AvroType *type,
													const AvroInput *input);

#endif
