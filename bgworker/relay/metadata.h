/* Learns which topics exist and how many partitions they have. Nothing is sent to any other. */
#ifndef OUTBOX_METADATA_H
#define OUTBOX_METADATA_H

#include "bgworker/relay/topics.h"

constexpr int METADATA_LASTS_MS = 30000;

extern void metadata_want(Topic *topic);
extern void metadata_tend(void);
extern bool metadata_is_idle(void);
extern void metadata_forget(void);

static inline void
metadata_keep_fresh(Topic *topic)
{
	if (topic->partition_count > 0 && topic->confirmed_at + METADATA_LASTS_MS < timer_now)
		metadata_want(topic);
}

#endif
