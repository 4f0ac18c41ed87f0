/* Learns from the registry which id each Avro schema has under each topic's subject. */
#ifndef OUTBOX_SCHEMA_IDS_H
#define OUTBOX_SCHEMA_IDS_H

#include "bgworker/relay/topics.h"
#include "store/avro_schemas.h"

typedef struct SchemaId
{
	Topic *topic;
	pg_uuid_t fingerprint;
	const StoredSchema *schema; /* NULL if the table lacks it */
	dlist_node node;
	bool asked; /* and not yet answered */
	Millis valid_until;
	int32 id;
	char *refusal; /* NULL if it has the id */
} SchemaId;

extern SchemaId *schema_ids_get(Topic *topic, const pg_uuid_t *fingerprint);
extern void schema_ids_want(SchemaId *schema_id);
extern void schema_ids_tend(void);
extern bool schema_ids_is_idle(void);
extern void schema_ids_forget(void);

#endif
