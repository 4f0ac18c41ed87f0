/*
 * The launcher cannot look into a database, so it sends a relay to each once. A relay that finds no
 * extension leaves, and CREATE EXTENSION signals like any other change. The relay also says whether its
 * database needs a consumer.
 */
#include "compat.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "bgworker/process/candidates.h"

constexpr int RESTART_DELAY_MS = 1000;
/* In case a visitor was terminated before it found the extension. */
constexpr int LOOK_AGAIN_MS = 10 * 60 * 1000;
constexpr int INVALID_DATABASE_LIMIT = -2;

List *candidates;

static Candidate *
find_candidate(Oid oid, WorkerKind kind)
{
	ListCell *cell;

	foreach(cell, candidates)
		if (((Candidate *) lfirst(cell))->oid == oid && ((Candidate *) lfirst(cell))->kind == kind)
			return lfirst(cell);
	return nullptr;
}

static void
list_candidate(Oid database, WorkerKind kind)
{
	Candidate *candidate = find_candidate(database, kind);

	if (candidate == nullptr)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		candidate = palloc0(sizeof(Candidate));
		candidate->oid = database;
		candidate->kind = kind;
		candidates = lappend(candidates, candidate);
		MemoryContextSwitchTo(caller);
	}
	candidate->listed = true;
}

/* `existing` was read after `entries`, so an entry that it lacks belongs to a dropped database. */
static void
forget_dropped(List *entries, List *existing)
{
	ListCell *cell;

	foreach(cell, entries)
		if (!list_member_oid(existing, lfirst_oid(cell)))
			shared_forget(shared_find(lfirst_oid(cell)));
	foreach(cell, candidates)
	{
		Candidate *candidate = lfirst(cell);

		if (!candidate->listed && candidate->worker == nullptr && !list_member_oid(existing, candidate->oid))
		{
			candidates = foreach_delete_current(candidates, cell);
			pfree(candidate);
		}
	}
}

void
candidates_read_databases(void)
{
	List *entries = NIL;
	List *existing = NIL;

	StartTransactionCommand();
	for (int i = 0; i < MAX_DATABASES; i++)
		if (OidIsValid(shared->databases[i].oid))
			entries = lappend_oid(entries, shared->databases[i].oid);
	ListCell *cell;
	foreach(cell, candidates)
		((Candidate *) lfirst(cell))->listed = false;

	(void) GetTransactionSnapshot();
	Relation databases = table_open(DatabaseRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(databases, 0, nullptr);
	HeapTuple tuple;
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != nullptr)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);

		existing = lappend_oid(existing, database->oid);
		if (database->datallowconn && !database->datistemplate &&
			database->datconnlimit != INVALID_DATABASE_LIMIT)
			for (WorkerKind kind = 0; kind < WORKER_KINDS; kind++)
				list_candidate(database->oid, kind);
	}
	table_endscan(scan);
	table_close(databases, AccessShareLock);
	forget_dropped(entries, existing);
	CommitTransactionCommand();
}

bool
candidate_is_at_post(const Candidate *candidate)
{
	Database *database = shared_find(candidate->oid);

	return database != nullptr && shared_post(database, candidate->kind).pid != 0;
}

static void
note_whether_running(Candidate *candidate)
{
	pid_t pid;

	if (candidate->worker != nullptr && GetBackgroundWorkerPid(candidate->worker, &pid) == BGWH_STOPPED)
	{
		pfree(candidate->worker);
		candidate->worker = nullptr;
	}
	/* A worker can outlive the launcher that started it. */
	candidate->running = candidate->worker != nullptr || candidate_is_at_post(candidate);
	candidate->asked_to_yield &= candidate->running;
}

/* A database that has become a template can be copied by anyone, but not while a worker is in it. */
static void
recall_if_unlisted(const Candidate *candidate)
{
	Database *database = shared_find(candidate->oid);

	if (candidate->running && !candidate->listed && database != nullptr)
		shared_signal(database, SIGNAL_RESTART);
}

static bool
has_just_started(const Candidate *candidate, TimestampTz now)
{
	return now >= candidate->started_at &&
		   !TimestampDifferenceExceeds(candidate->started_at, now, RESTART_DELAY_MS);
}

static Need
need_of_relay(const Candidate *candidate, TimestampTz now)
{
	Database *database = shared_find(candidate->oid);

	if (!candidate->visited)
		return NEED_URGENT;
	if (database == nullptr)
		return TimestampDifferenceExceeds(candidate->started_at, now, LOOK_AGAIN_MS) ? NEED_URGENT
																					 : NEED_NONE;

	SpinLockAcquire(&database->mutex);
	bool installed = database->installed;
	uint64 served = database->served;
	TimestampTz revisit_at = database->revisit_at;
	SpinLockRelease(&database->mutex);
	if (revisit_at != 0 && revisit_at == candidate->revisit_before_start && has_just_started(candidate, now))
		return NEED_NONE;
	if (served != shared_demand(database) || (installed && revisit_at <= now))
		return NEED_URGENT;
	return installed ? NEED_STANDING : NEED_NONE;
}

/* Only Kafka knows whether a consumer has work, so it always wants a turn. */
static Need
need_of_consumer(const Candidate *candidate, TimestampTz now)
{
	Database *database = shared_find(candidate->oid);

	if (database == nullptr || !shared_wants_consumer(database) || has_just_started(candidate, now))
		return NEED_NONE;
	return NEED_URGENT;
}

Need
candidate_need(const Candidate *candidate, TimestampTz now)
{
	if (candidate->running || !candidate->listed || shared_is_evicted(candidate->oid))
		return NEED_NONE;
	return candidate->kind == WORKER_RELAY ? need_of_relay(candidate, now) : need_of_consumer(candidate, now);
}

void
candidate_mark_relay_start(Candidate *candidate)
{
	Database *database = shared_find(candidate->oid);

	if (database == nullptr)
		return;
	candidate->revisit_before_start = GetCurrentTimestamp();
	SpinLockAcquire(&database->mutex);
	database->revisit_at = candidate->revisit_before_start;
	SpinLockRelease(&database->mutex);
}

static void
note_whether_checked(Candidate *candidate)
{
	Database *database = shared_find(candidate->oid);

	candidate->checked = candidate->kind == WORKER_RELAY && database != nullptr &&
						 shared_read(database, SIGNAL_PROBE) != pg_atomic_read_u64(&database->probe_answered);
}

static int
compare_turns(const ListCell *a, const ListCell *b)
{
	const Candidate *left = lfirst(a);
	const Candidate *right = lfirst(b);

	if (left->checked != right->checked)
		return left->checked ? -1 : 1;
	return timestamp_cmp_internal(left->started_at, right->started_at);
}

/* Sorts them by whose turn is next, and learns which of them run. */
void
candidates_review(void)
{
	ListCell *cell;

	foreach(cell, candidates)
		note_whether_checked(lfirst(cell));
	list_sort(candidates, compare_turns);
	foreach(cell, candidates)
	{
		note_whether_running(lfirst(cell));
		recall_if_unlisted(lfirst(cell));
	}
}

/* After a reload: a database that is between turns must see the new settings too. */
void
candidates_visit_again(void)
{
	ListCell *cell;

	foreach(cell, candidates)
	{
		Candidate *candidate = lfirst(cell);
		Database *database = shared_find(candidate->oid);

		if (database != nullptr && database->installed)
			candidate->visited = false;
	}
}
