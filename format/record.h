/* What an event looks like in Kafka. */
#ifndef OUTBOX_RECORD_H
#define OUTBOX_RECORD_H

#include "utils/jsonb.h"
#include "utils/uuid.h"

#include "format/bytes.h"

#define UUID_TEXT_LENGTH 36
#define SCHEMA_PREFIX_LENGTH 5
#define INLINE_HEADERS 8

/* Its text is in the database's encoding. */
typedef struct Event
{
	const pg_uuid_t *id;
	Bytes key;
	Bytes event_type;
	Bytes correlation_id;
	Bytes traceparent;
	Jsonb *headers;
	Bytes value;
	int32 schema_id; /* negative for none */
} Event;

typedef struct Header
{
	Bytes name;
	Bytes value;
} Header;

/* Points into the event, into itself and into the current memory context. */
typedef struct Record
{
	Bytes key;
	Bytes prefix; /* goes before the value */
	Bytes value;
	Header *headers;
	int header_count;
	int64 size; /* of all the above, in bytes */

	char id_text[UUID_TEXT_LENGTH];
	char prefix_bytes[SCHEMA_PREFIX_LENGTH];
	Header inline_headers[INLINE_HEADERS];
} Record;

extern void record_build(const Event *event, Record *record);

#endif
