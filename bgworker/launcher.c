/*
 * The launcher cannot look into a database, so it sends a relay to each once. A relay that finds no
 * extension leaves, and CREATE EXTENSION signals like any other change. The relay also says whether its
 * database needs a consumer.
 */
#include "compat.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "bgworker/launcher.h"
#include "bgworker/process.h"
#include "store/settings.h"
#include "store/shared.h"

#define NAP_MS 1000
#define RESTART_DELAY_MS 1000
/* In case a visitor was terminated before it found the extension. */
#define LOOK_AGAIN_MS (10 * 60 * 1000)
#define INVALID_DATABASE_LIMIT (-2)

typedef enum Kind
{
	KIND_RELAY,
	KIND_CONSUMER,
	KIND_COUNT
} Kind;

/* How the workers of one kind fare in a round of assignments. */
typedef struct Slots
{
	int free;
	int running;
	int waiting;
	bool refused; /* the server itself had no slot */
} Slots;

/* A worker that a database may need. */
typedef struct Candidate
{
	Oid oid;
	Kind kind;
	bool listed;
	bool visited;
	bool running;
	bool asked_to_yield;
	bool checked; /* a session waits in outbox.check(), and not for long */
	BackgroundWorkerHandle *worker;
	TimestampTz started_at;
	TimestampTz revisit_before_start; /* a relay that leaves in good order changes it */
} Candidate;

typedef enum Need
{
	NEED_NONE,
	NEED_STANDING, /* has the extension, and nothing to do */
	NEED_URGENT
} Need;

static List *candidates;

PGDLLEXPORT void outbox_launcher_main(Datum argument);

static BackgroundWorker
describe_worker(const char *type, const char *function)
{
	BackgroundWorker worker = {.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_RecoveryFinished};

	strlcpy(worker.bgw_library_name, "outbox", sizeof(worker.bgw_library_name));
	strlcpy(worker.bgw_function_name, function, BGW_MAXLEN);
	strlcpy(worker.bgw_type, type, BGW_MAXLEN);
	strlcpy(worker.bgw_name, type, BGW_MAXLEN);
	return worker;
}

void
launcher_register(void)
{
	BackgroundWorker worker = describe_worker("outbox launcher", "outbox_launcher_main");

	worker.bgw_restart_time = 1;
	RegisterBackgroundWorker(&worker);
}

static Candidate *
find_candidate(Oid oid, Kind kind)
{
	ListCell *cell;

	foreach(cell, candidates)
		if (((Candidate *) lfirst(cell))->oid == oid && ((Candidate *) lfirst(cell))->kind == kind)
			return lfirst(cell);
	return NULL;
}

static void
list_candidate(Oid database, Kind kind)
{
	Candidate *candidate = find_candidate(database, kind);

	if (candidate == NULL)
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

		if (!candidate->listed && candidate->worker == NULL && !list_member_oid(existing, candidate->oid))
		{
			candidates = foreach_delete_current(candidates, cell);
			pfree(candidate);
		}
	}
}

static void
read_database_list(void)
{
	List *entries = NIL;
	List *existing = NIL;
	Relation databases;
	TableScanDesc scan;
	HeapTuple tuple;
	ListCell *cell;

	StartTransactionCommand();
	for (int i = 0; i < MAX_DATABASES; i++)
		if (OidIsValid(shared->databases[i].oid))
			entries = lappend_oid(entries, shared->databases[i].oid);
	foreach(cell, candidates)
		((Candidate *) lfirst(cell))->listed = false;

	(void) GetTransactionSnapshot();
	databases = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(databases, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);

		existing = lappend_oid(existing, database->oid);
		if (database->datallowconn && !database->datistemplate &&
			database->datconnlimit != INVALID_DATABASE_LIMIT)
			for (Kind kind = 0; kind < KIND_COUNT; kind++)
				list_candidate(database->oid, kind);
	}
	table_endscan(scan);
	table_close(databases, AccessShareLock);
	forget_dropped(entries, existing);
	CommitTransactionCommand();
}

static bool
is_at_post(const Candidate *candidate)
{
	Database *database = shared_find(candidate->oid);

	if (database == NULL)
		return false;
	return (candidate->kind == KIND_RELAY ? shared_relay_pid(database) : shared_consumer(database).pid) != 0;
}

static void
note_whether_running(Candidate *candidate)
{
	pid_t pid;

	if (candidate->worker != NULL && GetBackgroundWorkerPid(candidate->worker, &pid) == BGWH_STOPPED)
	{
		pfree(candidate->worker);
		candidate->worker = NULL;
	}
	/* A worker can outlive the launcher that started it. */
	candidate->running = candidate->worker != NULL || is_at_post(candidate);
	candidate->asked_to_yield &= candidate->running;
}

/* A database that has become a template can be copied by anyone, but not while a worker is in it. */
static void
recall_if_unlisted(const Candidate *candidate)
{
	Database *database = shared_find(candidate->oid);

	if (candidate->running && !candidate->listed && database != NULL)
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
	bool installed;
	uint64 served;
	TimestampTz revisit_at;

	if (!candidate->visited)
		return NEED_URGENT;
	if (database == NULL)
		return TimestampDifferenceExceeds(candidate->started_at, now, LOOK_AGAIN_MS) ? NEED_URGENT
																					 : NEED_NONE;

	SpinLockAcquire(&database->mutex);
	installed = database->installed;
	served = database->served;
	revisit_at = database->revisit_at;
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

	if (database == NULL || !shared_consumer(database).wanted || has_just_started(candidate, now))
		return NEED_NONE;
	return NEED_URGENT;
}

static Need
need_of(const Candidate *candidate, TimestampTz now)
{
	if (candidate->running || !candidate->listed || shared_is_evicted(candidate->oid))
		return NEED_NONE;
	return candidate->kind == KIND_RELAY ? need_of_relay(candidate, now) : need_of_consumer(candidate, now);
}

static void
mark_relay_start(Candidate *candidate)
{
	Database *database = shared_find(candidate->oid);

	if (database == NULL)
		return;
	candidate->revisit_before_start = GetCurrentTimestamp();
	SpinLockAcquire(&database->mutex);
	database->revisit_at = candidate->revisit_before_start;
	SpinLockRelease(&database->mutex);
}

static bool
start_worker(Candidate *candidate)
{
	static bool warned;
	bool is_relay = candidate->kind == KIND_RELAY;
	const char *type = is_relay ? PROCESS_RELAY : PROCESS_CONSUMER;
	BackgroundWorker worker = describe_worker(type, is_relay ? "outbox_relay_main" : "outbox_consumer_main");
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	snprintf(worker.bgw_name, BGW_MAXLEN, "%s for database %u", type, candidate->oid);
	worker.bgw_restart_time = BGW_NEVER_RESTART;
	worker.bgw_main_arg = ObjectIdGetDatum(candidate->oid);
	worker.bgw_notify_pid = MyProcPid;
	if (is_relay)
		mark_relay_start(candidate);
	candidate->running = RegisterDynamicBackgroundWorker(&worker, &candidate->worker);
	MemoryContextSwitchTo(caller);

	if (candidate->running)
	{
		candidate->visited = true;
		candidate->started_at = GetCurrentTimestamp();
	}
	else if (!warned)
	{
		warned = true;
		ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("outbox found no free worker slot for a %s, and keeps trying",
					   is_relay ? "relay" : "consumer"),
				errhint("Raise max_worker_processes."));
	}
	return candidate->running;
}

/* Two slots go to this launcher and to that of logical replication; the defaults leave some for others. */
static int
most_workers(int setting, int share)
{
	return setting > 0 ? setting : Max(1, (max_worker_processes - 2) / share);
}

static void
ask_to_yield(Kind kind, int count)
{
	ListCell *cell;

	foreach(cell, candidates)
		count -= ((Candidate *) lfirst(cell))->asked_to_yield && ((Candidate *) lfirst(cell))->kind == kind;
	foreach(cell, candidates)
	{
		Candidate *candidate = lfirst(cell);

		if (count <= 0 || candidate->kind != kind || !candidate->running || candidate->asked_to_yield)
			continue;
		/* Any other is on its way in or out, and wakes us once it has arrived or left. */
		if (is_at_post(candidate))
		{
			candidate->asked_to_yield = true;
			shared_signal(shared_find(candidate->oid),
						  kind == KIND_RELAY ? SIGNAL_YIELD : SIGNAL_CONSUMER_YIELD);
		}
		count--;
	}
}

static void
note_whether_checked(Candidate *candidate)
{
	Database *database = shared_find(candidate->oid);

	candidate->checked = candidate->kind == KIND_RELAY && database != NULL &&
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

static void
start_workers(Need need, Slots *slots)
{
	TimestampTz now = GetCurrentTimestamp();
	ListCell *cell;

	foreach(cell, candidates)
	{
		Candidate *candidate = lfirst(cell);
		Slots *own = &slots[candidate->kind];

		if (need_of(candidate, now) != need)
			continue;
		if (own->free > 0 && start_worker(candidate))
		{
			own->free--;
			own->running++;
			continue;
		}
		own->refused |= own->free > 0;
		own->free = 0;
		own->waiting++;
	}
}

/* A kind takes turns within its own slots, and claims one from the other only if it has none at all. */
static void
make_room(Kind kind, const Slots *own, const Slots *other)
{
	ask_to_yield(kind, Max(own->waiting, other->refused && other->running == 0));
}

static void
assign_slots(void)
{
	Slots slots[] = {[KIND_RELAY] = {.free = most_workers(settings.max_relays, 2)},
					 [KIND_CONSUMER] = {.free = most_workers(settings.max_consumers, 3)}};
	ListCell *cell;

	foreach(cell, candidates)
		note_whether_checked(lfirst(cell));
	list_sort(candidates, compare_turns);
	foreach(cell, candidates)
	{
		Candidate *candidate = lfirst(cell);

		note_whether_running(candidate);
		recall_if_unlisted(candidate);
		slots[candidate->kind].free -= candidate->running;
		slots[candidate->kind].running += candidate->running;
	}
	start_workers(NEED_URGENT, slots);
	make_room(KIND_RELAY, &slots[KIND_RELAY], &slots[KIND_CONSUMER]);
	make_room(KIND_CONSUMER, &slots[KIND_CONSUMER], &slots[KIND_RELAY]);
	if (!slots[KIND_CONSUMER].refused)
		start_workers(NEED_STANDING, slots);
}

/* A database that is between turns must see the new settings too. */
static void
reload_settings(void)
{
	ListCell *cell;

	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
	foreach(cell, candidates)
	{
		Candidate *candidate = lfirst(cell);
		Database *database = shared_find(candidate->oid);

		if (database != NULL && database->installed)
			candidate->visited = false;
	}
}

static void
withdraw_latch(int code, Datum argument)
{
	shared->launcher_latch = NULL;
}

void
outbox_launcher_main(Datum argument)
{
	uint32 list_version = pg_atomic_read_u32(&shared->database_list_version) - 1;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	pqsignal(SIGINT, SIG_IGN);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	SetConfigOption("default_transaction_isolation", "read committed", PGC_SUSET, PGC_S_OVERRIDE);
	before_shmem_exit(withdraw_latch, 0);
	shared->launcher_latch = MyLatch;
	pgstat_report_activity(STATE_IDLE, "assigning workers to databases");

	while (!ShutdownRequestPending)
	{
		uint32 version = pg_atomic_read_u32(&shared->database_list_version);

		if (ConfigReloadPending)
			reload_settings();
		if (version != list_version)
			read_database_list();
		list_version = version;
		assign_slots();
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, NAP_MS, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	/* Not 0, which would tell the postmaster never to start it again. */
	proc_exit(1);
}
