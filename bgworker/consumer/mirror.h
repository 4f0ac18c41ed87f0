/* Copies a subscription's offsets to its consumer group, for lag tools. Nothing depends on the outcome. */
#ifndef OUTBOX_MIRROR_H
#define OUTBOX_MIRROR_H

#include "bgworker/consumer/places.h"
#include "bgworker/kafka/producer.h"

/* Starts zeroed. */
typedef struct Mirror
{
	uint64 sum; /* of the offsets last sent, which only grow */
	Millis sent_at;
} Mirror;

extern void mirror_update(Mirror *mirror, Producer *reader, const Places *places);
extern void mirror_collect_answers(void);

#endif
