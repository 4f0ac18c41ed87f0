/* What the encoder reads: one kind of tree for JSON, SQL values and defaults, whatever the session's
 * settings. */
#ifndef OUTBOX_AVRO_INPUT_H
#define OUTBOX_AVRO_INPUT_H

#include "format/avro.h"

typedef enum AvroInputKind
{
	INPUT_NULL,
	INPUT_BOOLEAN,
	INPUT_NUMBER,
	INPUT_STRING,
	INPUT_BINARY,
	INPUT_ARRAY,
	INPUT_OBJECT
} AvroInputKind;

typedef struct AvroInput
{
	AvroInputKind kind;
	int count; /* of members, or a boolean's value */
	Bytes key; /* in an object; UTF-8 */
	union
	{
		Bytes text; /* UTF-8 for a string; for a number, no exponent and a zero byte after it */
		struct AvroInput *members;
	};
} AvroInput;

extern AvroInput *avro_input_of_datum(Datum value, Oid type);

/* For a part of what json_text_parse() returned. The result does not point into it. */
extern AvroInput *avro_input_of_default(const JsonbValue *json);

#endif
