/* The Kafka side of the bare producer and the poller. Any error ends the program. */
#ifndef BENCH_PRODUCER_H
#define BENCH_PRODUCER_H

#include <librdkafka/rdkafka.h>

extern rd_kafka_t *producer_open(const char *servers, const char *linger_ms);

/* The value is not copied, and must last until producer_flush(). */
extern void producer_send(rd_kafka_t *producer, const char *topic, const char *key, const char *id,
						  char *value);
extern void producer_flush(rd_kafka_t *producer);

#endif
