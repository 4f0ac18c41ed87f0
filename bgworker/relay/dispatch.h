/* Hands queued entries to a producer, in a way that lets no event overtake a refused one. */
#ifndef OUTBOX_DISPATCH_H
#define OUTBOX_DISPATCH_H

#include "bgworker/relay/window.h"

constexpr int LARGEST_GROUP = 256;

extern void dispatch_queues(void);

/* At least what the record takes in a batch. */
static inline int64
dispatch_weight(const Entry *entry)
{
	return (int64) entry->size + 24 + 4 * (int64) entry->header_count;
}

#endif
