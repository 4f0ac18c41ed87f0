#include "compat.h"

#include "bgworker/evacuate.h"
#include "bgworker/intake.h"
#include "bgworker/lanes.h"
#include "bgworker/progress.h"
#include "bgworker/review.h"
#include "bgworker/settle.h"
#include "bgworker/unpark.h"

static bool
has_unsettled(List *entries)
{
	ListCell *cell;

	foreach(cell, entries)
		if (((Entry *) lfirst(cell))->stage != STAGE_SETTLING)
			return true;
	return false;
}

/* Entries that others have overtaken in the log are parked. The rest are simply read again. */
void
evacuate_window(void)
{
	int64 first_dropped = PG_INT64_MAX;
	int64 last_departure;
	ListCell *cell;

	if (!has_unsettled(window_entries()))
		return;
	producer_retire_all(true);
	review_partitions();
	last_departure = progress_last_departure();
	foreach(cell, window_entries())
	{
		Entry *entry = lfirst(cell);

		if (entry->stage == STAGE_SETTLING)
			continue;
		if (entry_source(entry) == SOURCE_LOG && entry->position < last_departure)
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
