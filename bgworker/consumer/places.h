/* How far a subscription has come in each partition, and what keeps it there. outbox.offsets stores that. */
#ifndef OUTBOX_PLACES_H
#define OUTBOX_PLACES_H

#include "nodes/pg_list.h"

#include "store/shared.h"

/* The partition of a place that stands for its topic as a whole. */
constexpr int WHOLE_TOPIC = -1;
constexpr int UNKNOWN_OFFSET = -1;

typedef struct Place
{
	const char *topic;
	int32 partition;
	int64 next; /* the first offset that is neither handled nor held; unknown means the earliest */
	int64 read; /* the first that has not come from the client */
	int64 end;
	char error[ERROR_TEXT_SIZE];
	bool unsaved;
} Place;

typedef struct Places
{
	MemoryContext memory;
	const char *subscription;
	List *all;
	Place *recent;
} Places;

extern Place *places_get(Places *places, const char *topic, int32 partition);
extern void places_advance(Place *place, int64 next);
extern void places_note_end(Place *place, int64 end);
extern void places_note_error(const Places *places, Place *place, const char *error);
extern bool places_are_unsaved(const Places *places);

/* These two need a transaction. */
extern void places_load(Places *places);
extern void places_save(Places *places, const List *passed);
extern void places_confirm_saved(Places *places, const List *passed);

#endif
