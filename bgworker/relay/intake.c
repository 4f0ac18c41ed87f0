#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "bgworker/process/step.h"
#include "bgworker/relay/fence.h"
#include "bgworker/relay/intake.h"
#include "bgworker/relay/progress.h"
#include "bgworker/relay/routing.h"
#include "store/log_reader.h"
#include "store/log_writer.h"
#include "store/shared.h"
#include "store/sql.h"
#include "store/tickets.h"

/* So that sending starts while more is being read. */
constexpr int EVENTS_PER_STEP = 1000;
constexpr int ROWS_PER_STEP = 50000;
/* Rows can also arrive unannounced, as by a restore. */
constexpr int UNPROMPTED_READ_MS = 1000;

constexpr int GIVE_WAY_MS = 500;

static void read_rows(void);

static Step step = {"read events", read_rows};
static Cursors *cursors; /* as of the relay's start */
static XLogRecPtr fence_at_start;

static int64 horizon;
static XLogRecPtr commits_end;
static int64 log_after;
static int64 loose_after;
static int64 read_upto;
static int64 last_row;

static bool caught_up;
static uint64 commits_read;

static Millis read_at;
static int blocked_in_step;

/* Needs a transaction. */
void
intake_load_cursors(void)
{
	log_writer_seed_tickets();
	caught_up = false;
	if (cursors != nullptr)
		return;
	Cursors *current = cursors_read(GetActiveSnapshot());
	cursors = MemoryContextAlloc(TopMemoryContext, sizeof(Cursors) + current->count * sizeof(Cursor));
	memcpy(cursors, current, sizeof(Cursors) + current->count * sizeof(Cursor));
	log_after = cursors->lowest;
	/* Shared memory knows nothing of the commits before the server's start. */
	fence_at_start = fence_for_all_visible();
}

/* Needs a transaction, at whose commit a row of an unknown database makes this one a restored copy. */
bool
intake_is_own(EventRow row)
{
	static const SqlQuery note = {"SELECT outbox._note_foreign_origin($1)", {INT8OID}};

	if (cursors_find(cursors, event_row_int64(row, COLUMN_ORIGIN)) != nullptr)
		return true;
	sql_value(&note, &SQL_ARGUMENT(row.values[COLUMN_ORIGIN]));
	return false;
}

static void
advance_to(int64 position)
{
	log_after = Max(log_after, position);
	loose_after = Max(loose_after, position);
	read_upto = Max(read_upto, position);
}

/* Returns how many events it admitted. */
static int
take_row(LaneProbe *probe, EventRow row, int64 position)
{
	bool unsent = log_reader_is_unsent(row, cursors);

	if (DatumGetInt16(row.values[COLUMN_SEGMENT]) != SEGMENT_LOOSE)
	{
		if (unsent)
			blocked_in_step += !routing_admit(probe, row, Max(commits_end, fence_at_start));
		last_row = position;
	}
	else if (window_find(position) == nullptr)
		blocked_in_step += !routing_admit(probe, row, fence_for_all_visible());
	else
		unsent = false;
	advance_to(position);
	return unsent;
}

static void
read_rows(void)
{
	LaneProbe probe = {};
	int events = 0;

	blocked_in_step = 0;
	LogReader reader;
	log_reader_open(&reader, GetActiveSnapshot(), log_after, loose_after, horizon);
	EventRow row;
	for (int rows = 0; rows < ROWS_PER_STEP && events < EVENTS_PER_STEP && window_has_room(SOURCE_LOG);
		 rows++)
	{
		caught_up = !log_reader_next(&reader, &row);
		if (caught_up || !intake_is_own(row))
			break;
		events += take_row(&probe, row, reader.current->position);
	}
	if (caught_up)
		advance_to(horizon);
	log_reader_close(&reader);
	lanes_end_probe(&probe);
}

/* Its last read stopped short. */
bool
intake_has_backlog(void)
{
	return !caught_up;
}

bool
intake_is_caught_up(void)
{
	return caught_up && commits_read == shared_read(shared_own_database(), SIGNAL_COMMIT);
}

/* Asked after taking the horizon, so that it knows of every COMMIT PREPARED before a commit below that. */
static bool
prepared_may_have_surfaced(Database *database)
{
	static uint64 ended_before;
	uint64 ended = shared_read(database, SIGNAL_PREPARED_ENDED);
	bool any_since = shared_read(database, SIGNAL_PREPARED_BEGUN) != ended_before;

	ended_before = ended;
	return any_since;
}

/* Reading on at full speed would send a whole backlog through the parked table, behind lanes that are
 * draining. */
static bool
gives_way_to_parked(void)
{
	return blocked_in_step > EVENTS_PER_STEP / 2 &&
		   !timer_due(Min(read_at, progress_last_unparked_at()) + GIVE_WAY_MS);
}

/* Reads nothing that may have committed after a change which the relay has yet to heed. */
void
intake_read(uint64 changes_heeded, uint64 restarts_heeded)
{
	Database *database = shared_own_database();
	bool unprompted = timer_due(read_at + UNPROMPTED_READ_MS);

	if ((intake_is_caught_up() && !unprompted) || !window_has_room(SOURCE_LOG) || gives_way_to_parked())
		return;
	caught_up = false;
	commits_read = shared_read(database, SIGNAL_COMMIT);
	horizon = tickets_horizon(&commits_end);
	if (shared_read(database, SIGNAL_CHANGE) != changes_heeded ||
		shared_read(database, SIGNAL_RESTART) != restarts_heeded)
		return;
	if (prepared_may_have_surfaced(database) || unprompted)
		loose_after = 0;
	read_at = timer_now;
	if (step_run(&step) && !caught_up)
		timer_run_again();
}

/* Every unsent event up to here is in the window or parked, but for those of prepared transactions. */
int64
intake_read_upto(void)
{
	return read_upto;
}

/* The position of the last row read from the ring. */
int64
intake_last_row(void)
{
	return last_row;
}

/* The window has dropped all loose entries, and those from the ring from `position` on. */
void
intake_rewind(int64 position)
{
	log_after = Min(log_after, position - 1);
	last_row = Min(last_row, position - 1);
	loose_after = read_upto = 0;
	caught_up = false;
}
