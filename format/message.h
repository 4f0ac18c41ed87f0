/* What a record from any producer means to a handler. docs/inbox.md has the rules. */
#ifndef OUTBOX_MESSAGE_H
#define OUTBOX_MESSAGE_H

#include "format/record.h"

/* Its text is in the database's encoding. It points into the record and the current memory context. */
typedef struct Message
{
	Bytes id;
	Bytes source; /* of a CloudEvent, whose id is unique only there */
	Bytes key;
	Bytes event_type;
	Bytes correlation_id;
	Bytes traceparent;
	Jsonb *headers;
	Bytes value;	/* as bytes, without a structured CloudEvent's wrapping */
	Jsonb *payload; /* NULL unless the value is text */
} Message;

/* Takes any bytes at all. Only the record's key, value and headers count. */
extern Message message_read(const Record *record);

/* The id in Confluent's prefix, or -1 if the value has none. */
extern int32 message_schema_id(Bytes value);

#endif
