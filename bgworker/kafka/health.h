/* The circuit breaker: whether the cluster as a whole answers. */
#ifndef OUTBOX_HEALTH_H
#define OUTBOX_HEALTH_H

#include "bgworker/kafka/producer.h"

extern void health_tend(void);
extern bool health_is_up(void);
extern bool health_is_checking(void);
extern void health_doubt(void);
extern void health_note_answer(void);
extern void health_note_error(rd_kafka_resp_err_t code, const char *text);
extern Millis health_time_alive_since(Millis since);

#endif
