#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/snapmgr.h"

#include "bgworker/process/process.h"
#include "bgworker/process/step.h"
#include "bgworker/relay/housekeeping.h"
#include "bgworker/relay/metadata.h"
#include "bgworker/relay/progress.h"
#include "bgworker/relay/unpark.h"
#include "store/backlog.h"
#include "store/settings.h"
#include "store/sql.h"
#include "store/tickets.h"

constexpr int TURNS_PER_RETENTION = 16;
constexpr int LONGEST_INTERVAL_MS = 60000;
constexpr int COUNT_SPACING_MS = 250;
constexpr int EVENTS_WORTH_STORING = 10000;
constexpr int FIRST_BACKLOG_WARNING = 10000;
constexpr int REMEMBERED_TOPICS = 10000;

static void turn_ring(void);
static void extend_tally(void);

static Step ring_step = {"expire old events", turn_ring};
static Step tally_step = {"count its backlog", extend_tally};
static int64 horizon;
static Tally tally;
static bool tally_complete;

Millis
housekeeping_interval(void)
{
	return Min((Millis) Min(settings.retention, settings.inbox_retention) * 1000 / TURNS_PER_RETENTION,
			   LONGEST_INTERVAL_MS);
}

static void
turn_ring(void)
{
	sql_run("SELECT outbox._turn_ring()");
}

void
housekeeping_turn_ring(void)
{
	static Millis turned_at;

	if (!timer_due(turned_at + housekeeping_interval()))
		return;
	turned_at = timer_now;
	(void) step_run(&ring_step);
}

/* That costs WAL, so it waits until it spares readers much. */
static void
tally_by_topic(void)
{
	static const SqlQuery extend = {"SELECT outbox._extend_tally($1, $2)", {INT8OID, INT8OID}};
	static Tally stored;

	if (tally.events < (tally.id == stored.id ? stored.events : 0) + EVENTS_WORTH_STORING)
		return;
	sql_value(&extend, (NullableDatum[]){SQL_ARGUMENT(Int64GetDatum(tally.id)),
										 SQL_ARGUMENT(Int64GetDatum(tally.upto))});
	stored = tally;
}

static void
extend_tally(void)
{
	tally_complete = backlog_extend_tally(shared_own_database(), GetActiveSnapshot(), horizon, &tally);
	tally_by_topic();
}

/* Warns each time that a stuck backlog has doubled. */
void
housekeeping_count_backlog(bool stuck)
{
	static int64 warn_at = FIRST_BACKLOG_WARNING;
	static uint64 counted_demand;
	static Millis counted_at;
	uint64 demand = shared_demand(shared_own_database());

	if (!stuck)
	{
		warn_at = FIRST_BACKLOG_WARNING;
		tally_complete = false;
		/* Its rows can now be parked while the cursor stands still. */
		if (tally.id != 0)
			backlog_store_tally(shared_own_database(), (Tally){});
		tally.id = 0;
		return;
	}
	if (tally_complete && (demand == counted_demand || !timer_due(counted_at + COUNT_SPACING_MS)))
		return;
	XLogRecPtr unused;
	horizon = tickets_horizon(&unused);
	if (!step_run(&tally_step))
		return;
	counted_demand = demand;
	counted_at = timer_now;
	if (!tally_complete)
		timer_run_again();
	else if (tally.events >= warn_at)
	{
		warn_at = 2 * tally.events;
		ereport(
			WARNING,
			errmsg("outbox of database %u has " INT64_FORMAT " events waiting", MyDatabaseId, tally.events),
			errhint("See outbox.status and outbox.check()."));
	}
}

static void
forget_topics_if_many(void)
{
	if (list_length(topics_all()) <= REMEMBERED_TOPICS || !window_is_empty() || !metadata_is_idle() ||
		!schema_ids_is_idle() || !progress_is_saved() || !dlist_is_empty(&topics_active_partitions))
		return;
	producer_retire_all(true);
	unpark_forget_queues();
	topics_forget_all();
}

void
housekeeping_tidy(void)
{
	producer_destroy_unused();
	if (process_report_statistics())
		forget_topics_if_many();
}
