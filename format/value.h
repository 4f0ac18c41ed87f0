/* Between SQL payloads and record values. */
#ifndef OUTBOX_VALUE_H
#define OUTBOX_VALUE_H

#include "utils/jsonb.h"

#include "format/bytes.h"
#include "format/pinned_settings.h"

/* Stored in outbox.log.format. */
typedef enum ValueFormat : char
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

extern void value_begin_text(StringInfo text);
extern Datum value_end_text(StringInfo text);
extern EncodedValue value_encode(Datum payload, Oid type, PinnedSettings *pinned);
extern Datum value_to_json(Datum payload, Oid type, PinnedSettings *pinned);
extern EncodedValue value_of_json(Datum json);
extern ValueFormat value_true_format(EncodedValue value);
extern Bytes value_as_text(Bytes value);
extern Jsonb *value_as_jsonb(Bytes value, ValueFormat format);

#endif
