/* The options of outbox.configure_topic() that a session needs as it emits. */
#ifndef OUTBOX_TOPIC_OPTIONS_H
#define OUTBOX_TOPIC_OPTIONS_H

#include "format/record.h"
#include "store/avro_schemas.h"

typedef struct TopicOptions
{
	Envelope envelope;
	StoredSchema *avro_schema; /* NULL for none */
} TopicOptions;

extern TopicOptions topic_options_get(Bytes topic);

#endif
