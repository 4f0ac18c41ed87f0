/* What an event looks like in Kafka. */
#ifndef OUTBOX_RECORD_H
#define OUTBOX_RECORD_H

#include "utils/jsonb.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "format/value.h"

constexpr int UUID_TEXT_LENGTH = 36;
constexpr int SCHEMA_PREFIX_LENGTH = 5;
constexpr int INLINE_HEADERS = 8;

/* Stored in outbox.log.envelope, where NULL also means plain. */
typedef enum Envelope : char
{
	ENVELOPE_UNSET = 0,
	ENVELOPE_PLAIN = 'p',
	ENVELOPE_DEBEZIUM = 'd',
	ENVELOPE_CLOUDEVENTS = 'c',
	ENVELOPE_CLOUDEVENTS_STRUCTURED = 's'
} Envelope;

/* Its text is in the database's encoding. */
typedef struct Event
{
	Envelope envelope;
	const pg_uuid_t *id;
	Bytes source_id; /* is sent in place of the id */
	TimestampTz created_at;
	Bytes topic;
	Bytes key;
	Bytes event_type;
	Bytes correlation_id;
	Bytes traceparent;
	Jsonb *headers;
	Bytes value;
	ValueFormat format;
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

extern Envelope record_envelope_named(const char *name);
extern void record_write_prefix(char *prefix, int32 schema_id);
extern void record_build(const Event *event, Record *record);
extern Bytes record_text_of_json(JsonbValue *value);
extern void record_add_own_header(Record *record, const Event *event, const char *name, Bytes text);

static inline bool
record_is_cloudevent(Envelope envelope)
{
	return envelope == ENVELOPE_CLOUDEVENTS || envelope == ENVELOPE_CLOUDEVENTS_STRUCTURED;
}

#endif
