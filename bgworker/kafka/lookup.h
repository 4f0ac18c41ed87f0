/* Asks the brokers for metadata. librdkafka's call blocks, so each request has a thread. */
#ifndef OUTBOX_LOOKUP_H
#define OUTBOX_LOOKUP_H

#include <stdatomic.h>

#include "bgworker/kafka/producer.h"

/* The thread owns it from lookup_start() until lookup_finish() returns true. */
typedef struct Lookup
{
	Producer *producer; /* NULL while none runs */
	rd_kafka_t *client;
	const char *topic; /* NULL to ask only whether the cluster answers */
	Millis started_at;
	atomic_bool done;

	rd_kafka_resp_err_t error; /* of the request */
	rd_kafka_resp_err_t topic_error;
	int partition_count;
} Lookup;

extern bool lookup_start(Lookup *lookup, const char *topic);
extern bool lookup_start_on(Lookup *lookup, Producer *producer, const char *topic);
extern bool lookup_finish(Lookup *lookup);

#endif
