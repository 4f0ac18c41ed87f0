/* Between plain JSON or SQL values and Avro's binary form. docs/avro.md has the mapping. */
#ifndef OUTBOX_AVRO_H
#define OUTBOX_AVRO_H

#include "utils/jsonb.h"

#include "format/bytes.h"

constexpr int AVRO_MAX_SCHEMA_BYTES = 1024 * 1024;
#define AVRO_MAX_DEPTH 200								/* of arrays and objects, in a schema or a value */
constexpr int AVRO_MAX_VALUE_BYTES = 128 * 1024 * 1024; /* encoded or decoded */

typedef struct AvroType AvroSchema;

/* The text is UTF-8. Raises an error for a bad schema, and then leaves nothing in the lifetime. */
extern AvroSchema *avro_schema_parse(Bytes text, MemoryContext lifetime);

/* These raise an error with the field's path. They leave their scratch memory in the current context. */
extern bytea *avro_encode(const AvroSchema *schema, Jsonb *payload);
extern bytea *avro_encode_datum(const AvroSchema *schema, Datum payload, Oid type);

/* For malformed bytes, returns NULL and a constant text. Call it inside a transaction. */
extern Jsonb *avro_decode(const AvroSchema *schema, Bytes value, const char **problem);

#endif
