#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "bgworker/process/step.h"
#include "bgworker/relay/intake.h"
#include "bgworker/relay/progress.h"
#include "store/sql.h"

constexpr int SAVE_SPACING_MS = 1000;

static void store_cursor(void);

static Step step = {"save its cursor", store_cursor};
static int64 saved;
static Millis saved_at;
static int64 last_departure;
static Millis last_unparked_at;
static bool counts_changed;

void
progress_note_departure(const Entry *entry)
{
	if (entry_source(entry) == SOURCE_LOG)
		last_departure = Max(last_departure, entry->position);
}

/* An event from another table is counted when its row moves. */
void
progress_note_published(const Entry *entry)
{
	progress_note_departure(entry);
	if (entry_source(entry) == SOURCE_PARKED)
		last_unparked_at = timer_now;
	if (entry_source(entry) != SOURCE_LOG)
		return;
	entry->topic->published++;
	entry->topic->published_bytes += entry->size;
	counts_changed = true;
}

Millis
progress_last_unparked_at(void)
{
	return last_unparked_at;
}

/* The highest position that has left the log: reading again from below it would send duplicates. */
int64
progress_last_departure(void)
{
	return last_departure;
}

/* It stops at the last row, so that an idle relay has nothing to write. */
int64
progress_cursor(void)
{
	return Min(window_oldest_from_log() - 1, intake_last_row());
}

static void
store_cursor(void)
{
	static const SqlQuery save = {"SELECT outbox._save_cursor($1, $2, $3, $4)",
								  {INT8OID, TEXTARRAYOID, INT8ARRAYOID, INT8ARRAYOID}};
	ArrayBuildState *names = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ArrayBuildState *events = initArrayResult(INT8OID, CurrentMemoryContext, false);
	ArrayBuildState *bytes = initArrayResult(INT8OID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, topics_all())
	{
		Topic *topic = lfirst(cell);

		if (topic->published == 0)
			continue;
		accumArrayResult(names, CStringGetTextDatum(topic->name), false, TEXTOID, CurrentMemoryContext);
		accumArrayResult(events, Int64GetDatum(topic->published), false, INT8OID, CurrentMemoryContext);
		accumArrayResult(bytes, Int64GetDatum(topic->published_bytes), false, INT8OID, CurrentMemoryContext);
	}
	sql_value(&save, (NullableDatum[]){SQL_ARGUMENT(Int64GetDatum(progress_cursor())),
									   SQL_ARGUMENT(makeArrayResult(names, CurrentMemoryContext)),
									   SQL_ARGUMENT(makeArrayResult(events, CurrentMemoryContext)),
									   SQL_ARGUMENT(makeArrayResult(bytes, CurrentMemoryContext))});
}

bool
progress_is_saved(void)
{
	/* Until some event has left, the cursor could only move up to the first that waits. */
	return !counts_changed && (progress_cursor() <= saved ||
							   (last_departure <= saved && progress_cursor() != intake_last_row()));
}

void
progress_save(bool at_once)
{
	if (progress_is_saved() || !(at_once || timer_due(saved_at + SAVE_SPACING_MS)) || !step_run(&step))
		return;
	saved = Max(saved, progress_cursor());
	saved_at = timer_now;
	counts_changed = false;
	ListCell *cell;
	foreach(cell, topics_all())
		((Topic *) lfirst(cell))->published = ((Topic *) lfirst(cell))->published_bytes = 0;
}
