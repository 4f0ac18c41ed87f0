/* A record on its way to a handler, fresh from Kafka or from outbox.held. */
#ifndef OUTBOX_ARRIVAL_H
#define OUTBOX_ARRIVAL_H

#include "access/htup.h"

#include "format/message.h"

/* The attributes of outbox.message. */
typedef enum MessageField
{
	FIELD_ID,
	FIELD_TOPIC,
	FIELD_PARTITION,
	FIELD_OFFSET,
	FIELD_KEY,
	FIELD_EVENT_TYPE,
	FIELD_PAYLOAD,
	FIELD_PAYLOAD_BYTES,
	FIELD_HEADERS,
	FIELD_CORRELATION_ID,
	FIELD_CREATED_AT,
	FIELD_COUNT
} MessageField;

typedef struct Arrival
{
	const char *topic;
	int32 partition;
	int64 offset;
	NullableDatum created_at;
	Record record;
	int64 position; /* in outbox.held; 0 if it is not there */
	bool blocked;	/* an earlier message of its lane is held */
	bool discarded;
	const ErrorData *error; /* of its handler, in this batch */
} Arrival;

extern NullableDatum arrival_lane(const Arrival *arrival);
extern TupleDesc arrival_type(const char *name);
extern HeapTuple arrival_form_tuple(TupleDesc type, const NullableDatum *fields, int count);
extern Datum arrival_as_row(const Arrival *arrival, const Message *message, TupleDesc type);
extern NullableDatum arrival_bytes(Bytes bytes);

#endif
