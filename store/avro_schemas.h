/* The Avro schemas that events were written with. A fingerprint names one for ever, so nothing is reread. */
#ifndef OUTBOX_AVRO_SCHEMAS_H
#define OUTBOX_AVRO_SCHEMAS_H

#include "utils/uuid.h"

#include "format/avro.h"

typedef struct StoredSchema
{
	pg_uuid_t fingerprint;
	Bytes text;				  /* UTF-8 */
	const AvroSchema *parsed; /* see avro_schemas_parsed() */
} StoredSchema;

/* NULL if the table lacks it, as it can in the middle of a restore. */
extern StoredSchema *avro_schemas_find(const pg_uuid_t *fingerprint);
extern const AvroSchema *avro_schemas_parsed(StoredSchema *schema);

#endif
