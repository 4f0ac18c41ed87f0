/* Notices a partition that takes no writes while the cluster answers, so that its events get parked. */
#ifndef OUTBOX_STALL_H
#define OUTBOX_STALL_H

#include "bgworker/relay/topics.h"

extern void stall_watch(Partition *partition);
extern void stall_end(Partition *partition);

#endif
