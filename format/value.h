/* Between SQL payloads and record values. */
#ifndef OUTBOX_VALUE_H
#define OUTBOX_VALUE_H

#include "utils/jsonb.h"

#include "format/bytes.h"

/* Stored in outbox.log.format. */
typedef enum ValueFormat
{
	VALUE_TEXT = 't',
	VALUE_JSON = 'j',
	VALUE_BINARY = 'b'
} ValueFormat;

typedef struct EncodedValue
{
	Datum bytes; /* a bytea; UTF-8 unless binary */
	ValueFormat format;
} EncodedValue;

/* Remembers how one call site's payload type is encoded. */
typedef struct ValueEncoder ValueEncoder;

extern ValueEncoder *value_encoder(Oid type, MemoryContext lifetime);
extern EncodedValue value_encode(ValueEncoder *encoder, Datum payload);
extern Datum value_to_json(ValueEncoder *encoder, Datum payload);
extern EncodedValue value_of_json(Datum json);
extern ValueFormat value_true_format(EncodedValue value);
extern Bytes value_as_text(Bytes value);
extern Jsonb *value_as_jsonb(Bytes value, ValueFormat format);

#endif
