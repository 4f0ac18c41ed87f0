/* One transaction of a subscription: claims, handlers, held messages and offsets commit together. */
#ifndef OUTBOX_BATCH_H
#define OUTBOX_BATCH_H

#include "bgworker/consumer/subscription.h"

/* Runs a batch of due held messages and one of fresh ones, as far as there are any. */
extern void batch_serve(Subscription *subscription);

#endif
