/*
 * A subscription's Kafka client. It joins no group: it assigns itself every partition, at the offsets
 * that the database has, and only mirrors those to the group.
 */
#ifndef OUTBOX_FEED_H
#define OUTBOX_FEED_H

#include "utils/array.h"

#include "bgworker/consumer/arrival.h"
#include "bgworker/consumer/places.h"

constexpr int FEED_MOST_ARRIVALS = 10000;

typedef struct Feed Feed;

/* It lives in the current memory context. */
extern Feed *feed_create(const char *subscription, const char *group, ArrayType *topics);
extern void feed_load_offsets(Feed *feed);
extern Places *feed_places(Feed *feed);

/* The arrivals that wait, in order. They stay until feed_release(). */
extern List *feed_poll(Feed *feed);
extern void feed_release(Feed *feed, int count);
extern bool feed_has_spoken(const Feed *feed);

/* False while a thread still uses it. */
extern bool feed_close(Feed *feed);

#endif
