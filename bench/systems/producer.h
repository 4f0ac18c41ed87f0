/* The Kafka side of the bare producer and the poller. Any error ends the program. */
#ifndef BENCH_PRODUCER_H
#define BENCH_PRODUCER_H

#include <librdkafka/rdkafka.h>

/* The properties are NAME=VALUE, up to a NULL. */
extern rd_kafka_t *producer_open(char **properties);

/* The value is not copied, and must last until producer_flush(). */
extern void producer_send(rd_kafka_t *producer, const char *topic, const char *key, const char *id,
						  char *value, int extra_headers);
extern void producer_flush(rd_kafka_t *producer);

#endif
