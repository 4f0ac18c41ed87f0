/*
 * Exactly-once delivery. Each producer sends in rounds, one Kafka transaction each, and its flights
 * land only when the round's end is known. In the default mode these functions step aside.
 */
#ifndef OUTBOX_ROUND_H
#define OUTBOX_ROUND_H

#include "bgworker/relay/topics.h"

extern void round_choose_mode(void);
extern bool round_needs_new_relay(void);
[[nodiscard]] extern bool round_recover(void);
extern Producer *round_producer(ProducerRole role, Partition *partition);
extern void round_tend(bool more_to_read);
extern void round_tidy(bool at_once);
extern bool round_is_idle(void);

#endif
