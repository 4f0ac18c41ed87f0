#include "compat.h"

#include "utils/snapmgr.h"

#include "bgworker/process/step.h"
#include "bgworker/relay/changes.h"
#include "bgworker/relay/intake.h"
#include "bgworker/relay/routing.h"
#include "bgworker/relay/unpark.h"
#include "store/release.h"
#include "store/shared.h"
#include "store/sql.h"

constexpr int RETRY_LOCKED_MS = 1000;

static void prepare(void);
static void reread(void);
static void dispose(void);

static Step prepare_step = {"prepare its tables", prepare};
static Step reread_step = {"read its state", reread};
static Step dispose_step = {"remove discarded events", dispose};
static Standing standing;
static Millis dispose_at;

static void
prepare(void)
{
	bool outdated = catalog_get()->outdated;

	if (outdated && !standing.outdated)
		ereport(WARNING,
				errmsg("outbox of database %u publishes nothing, because %s", MyDatabaseId, RELEASE_OUTDATED),
				errhint("Run %s there.", RELEASE_UPDATE));
	standing.outdated = outdated;
	if (!outdated)
		sql_run("SELECT outbox._start_relay()");
}

static bool
row_is_unchanged(RowScan *scan, const Entry *entry)
{
	row_scan_seek_range(scan, entry->position - 1, entry->position);
	return row_scan_next(scan, ForwardScanDirection) &&
		   event_row_int32(row_scan_row(scan), COLUMN_REVISION, 0) == entry->revision;
}

static void
mark_stale_entries(List *entries)
{
	for (int segment = SEGMENT_PARKED; segment < RING_SEGMENTS; segment++)
	{
		RowScan scan;

		row_scan_open_range(&scan, segment, GetActiveSnapshot(), 0, 0);
		ListCell *cell;
		foreach(cell, entries)
		{
			Entry *entry = lfirst(cell);

			if (entry->segment == segment && !row_is_unchanged(&scan, entry))
				entry->is_stale = true;
		}
		row_scan_close(&scan);
	}
}

/* One that flies is dropped when its flight lands. */
static void
drop_stale_entries(List *entries)
{
	ListCell *cell;

	foreach(cell, entries)
	{
		Entry *entry = lfirst(cell);

		if (!entry->is_stale || entry->stage == STAGE_SETTLING)
			continue;
		if (entry->stage == STAGE_FLYING)
			producer_retire(entry->partition->producer);
		else
			routing_drop_stale(entry);
	}
}

static void
reread(void)
{
	List *entries = window_entries();

	standing.paused = !sql_run("SELECT true FROM outbox.pauses LIMIT 1").isnull;
	standing.restored =
		!sql_run("SELECT true FROM outbox.cursors WHERE adopted_by <> outbox._origin()").isnull;
	standing.needs_restart =
		!sql_run("SELECT true FROM outbox.cursors WHERE adopted_by = outbox._origin() AND NOT followed")
			 .isnull;
	if (!standing.restored)
		intake_load_cursors();
	shared_want_consumer(shared_own_database(), !sql_run("SELECT true FROM outbox._to_serve LIMIT 1").isnull);
	mark_stale_entries(entries);
	drop_stale_entries(entries);
	unpark_survey_soon();
	dispose_at = 0;
}

/* NULL while the tables cannot be read. */
const Standing *
changes_heed(void)
{
	static bool prepared;
	static bool read_once;

	if (!prepared && !step_run(&prepare_step))
		return nullptr;
	if (standing.outdated)
		return &standing;
	prepared = true;

	uint64 changes = shared_read(shared_own_database(), SIGNAL_CHANGE);
	if (read_once && changes == standing.heeded)
		return &standing;
	if (!step_run(&reread_step))
		return nullptr;
	read_once = true;
	standing.heeded = changes;
	return &standing;
}

static void
dispose(void)
{
	static const SqlQuery settle = {.text = "SELECT * FROM outbox._settle(outbox._marked(1000))"};
	static const char *const any_left =
		"SELECT true FROM outbox.parked WHERE state IN ('discarded', 'erased') LIMIT 1";

	if (sql_run(any_left).isnull)
		dispose_at = NEVER;
	else if (sql_run("SELECT true WHERE outbox._marked(1) <> '{}'").isnull)
		dispose_at = timer_now + RETRY_LOCKED_MS;
	else
		sql_each(&settle, nullptr, unpark_note_ready_row, nullptr);
}

/* Removes the parked rows that operators have discarded or erased. True if none is left. */
bool
changes_dispose_of_marked(void)
{
	if (timer_due(dispose_at) && step_run(&dispose_step))
		timer_run_again();
	return dispose_at == NEVER;
}
