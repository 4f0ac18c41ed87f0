/* The messages that wait in outbox.held: those whose handler failed, and the later ones of their lanes. */
#ifndef OUTBOX_HELD_H
#define OUTBOX_HELD_H

#include "nodes/pg_list.h"

#include "bgworker/consumer/arrival.h"

/* All need a transaction that has locked the subscription. */
extern void held_mark_blocked(const char *subscription, List *arrivals);
extern List *held_read_due(const char *subscription, int most);
extern void held_store(const char *subscription, const List *arrivals, Datum (*as_row)(const Arrival *));
extern void held_release(const char *subscription, const List *arrivals);

#endif
