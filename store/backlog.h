/* Finds and counts unsent rows in bounded time. */
#ifndef OUTBOX_BACKLOG_H
#define OUTBOX_BACKLOG_H

#include "utils/snapshot.h"

#include "store/shared.h"

typedef struct Backlog
{
	int64 events;
	int64 bytes;
	TimestampTz oldest; /* valid if there are events */
} Backlog;

extern void backlog_store_tally(Database *database, Tally tally);
extern bool backlog_extend_tally(Database *database, Snapshot snapshot, int64 horizon, Tally *tally);
extern int64 backlog_current_tally(Snapshot snapshot);
extern int64 backlog_first_unsent(Snapshot snapshot, int64 after, int64 upto);
extern Backlog backlog_measure(Snapshot snapshot);

#endif
