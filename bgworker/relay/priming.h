/*
 * Hastens a new client's first send. It asks for its producer id after each metadata answer, or else
 * twice a second. From 2.10, librdkafka drops the connection that gave the first answer, and so would
 * wait for that timer.
 */
#ifndef OUTBOX_PRIMING_H
#define OUTBOX_PRIMING_H

#include "bgworker/relay/topics.h"

extern void priming_watch(const Partition *partition);
extern void priming_tend(void);

#endif
