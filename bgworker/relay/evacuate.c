#include "compat.h"

#include "bgworker/relay/evacuate.h"
#include "bgworker/relay/intake.h"
#include "bgworker/relay/lanes.h"
#include "bgworker/relay/progress.h"
#include "bgworker/relay/review.h"
#include "bgworker/relay/settle.h"
#include "bgworker/relay/unpark.h"

/* It may be in Kafka, and must keep its place until that is known. */
static bool
is_in_doubt(const Entry *entry)
{
	return entry->stage == STAGE_FLYING && entry->partition->producer->in_doubt;
}

static bool
must_leave(const Entry *entry)
{
	return entry->stage != STAGE_SETTLING && !is_in_doubt(entry);
}

static bool
any_must_leave(List *entries)
{
	ListCell *cell;

	foreach(cell, entries)
		if (must_leave(lfirst(cell)))
			return true;
	return false;
}

/* Entries that others have overtaken in the log are parked. The rest are simply read again. */
void
evacuate_window(void)
{
	int64 first_dropped = PG_INT64_MAX;

	if (!any_must_leave(window_entries()))
		return;
	producer_retire_all(true);
	review_partitions();
	ListCell *cell;
	foreach(cell, window_entries())
		if (is_in_doubt(lfirst(cell)))
			progress_note_departure(lfirst(cell));
	int64 last_departure = progress_last_departure();
	foreach(cell, window_entries())
	{
		Entry *entry = lfirst(cell);

		if (!must_leave(entry))
			continue;
		if (entry_source(entry) == SOURCE_LOG && entry->position <= last_departure)
		{
			settle_as_ready(entry, &entry->topic->ready);
			continue;
		}
		if (entry_source(entry) == SOURCE_LOG)
			first_dropped = Min(first_dropped, entry->position);
		if (entry_source(entry) == SOURCE_PARKED)
			lanes_note_left_behind(entry);
		window_remove(entry);
	}
	intake_rewind(first_dropped);
	unpark_survey_soon();
}
