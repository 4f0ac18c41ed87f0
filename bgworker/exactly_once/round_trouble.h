/* Tells the operator when Kafka transactions keep failing, or when a copy of this server takes them over. */
#ifndef OUTBOX_ROUND_TROUBLE_H
#define OUTBOX_ROUND_TROUBLE_H

#include "bgworker/kafka/producer.h"

extern Millis round_trouble_note(rd_kafka_resp_err_t error, const char *text);
extern void round_trouble_note_fenced(Millis opened_at);
extern void round_trouble_end(void);

#endif
