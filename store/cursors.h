/* The saved cursors, one for each database that has written to this log. */
#ifndef OUTBOX_CURSORS_H
#define OUTBOX_CURSORS_H

#include "utils/snapshot.h"

typedef struct Cursor
{
	int64 origin;
	int64 position; /* every row of the origin up to here is published, parked or discarded */
} Cursor;

typedef struct Cursors
{
	int count;
	int64 lowest;
	Cursor each[FLEXIBLE_ARRAY_MEMBER];
} Cursors;

extern Cursors *cursors_read(Snapshot snapshot);
extern const Cursor *cursors_find(const Cursors *cursors, int64 origin);

#endif
