/* The consumer's copy of the subscriptions that it is to serve. */
#ifndef OUTBOX_SUBSCRIPTION_H
#define OUTBOX_SUBSCRIPTION_H

#include "bgworker/consumer/feed.h"
#include "bgworker/process/step.h"

typedef struct Subscription
{
	MemoryContext memory;
	char *name;
	TimestampTz changed_at; /* tells versions apart */
	Oid owner;
	char *search_path;
	int timeout; /* milliseconds */
	bool avro;
	bool listed;

	Feed *feed;
	Step step;
	int batch_limit;
	Millis held_due_at; /* when a held message next needs the consumer */
	Millis held_stuck_until;
	Millis stuck_until; /* a lock, a missing handler or the registry keeps fresh messages waiting */
} Subscription;

/* Rereads them after a change, and once a second. */
extern List *subscriptions_get(void);
extern void subscriptions_reread_soon(void);

#endif
