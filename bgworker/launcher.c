/*
 * The launcher cannot look into a database, so it sends a relay to each once. A relay that finds no
 * extension leaves, and CREATE EXTENSION signals like any other change.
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
#include "store/settings.h"
#include "store/shared.h"

#define NAP_MS 1000
#define RESTART_DELAY_MS 1000
/* In case a visitor was terminated before it found the extension. */
#define LOOK_AGAIN_MS (10 * 60 * 1000)
#define INVALID_DATABASE_LIMIT (-2)

typedef struct Candidate
{
	Oid oid;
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
find_candidate(Oid oid)
{
	ListCell *cell;

	foreach(cell, candidates)
		if (((Candidate *) lfirst(cell))->oid == oid)
			return lfirst(cell);
	return NULL;
}

static void
list_database(Form_pg_database database)
{
	Candidate *candidate = find_candidate(database->oid);

	if (candidate == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		candidate = palloc0(sizeof(Candidate));
		candidate->oid = database->oid;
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
			list_database(database);
	}
	table_endscan(scan);
	table_close(databases, AccessShareLock);
	forget_dropped(entries, existing);
	CommitTransactionCommand();
}

static void
note_whether_running(Candidate *candidate)
{
	Database *database = shared_find(candidate->oid);
	pid_t pid;

	if (candidate->worker != NULL && GetBackgroundWorkerPid(candidate->worker, &pid) == BGWH_STOPPED)
	{
		pfree(candidate->worker);
		candidate->worker = NULL;
	}
	/* A relay can outlive the launcher that started it. */
	candidate->running = candidate->worker != NULL || (database != NULL && shared_relay_pid(database) != 0);
	candidate->asked_to_yield &= candidate->running;
}

/* A database that has become a template can be copied by anyone, but not while a relay is in it. */
static void
recall_if_unlisted(const Candidate *candidate)
{
	Database *database = shared_find(candidate->oid);

	if (candidate->running && !candidate->listed && database != NULL)
		shared_signal(database, SIGNAL_RESTART);
}

static Need
need_of(Candidate *candidate, TimestampTz now)
{
	Database *database = shared_find(candidate->oid);
	bool installed;
	uint64 served;
	TimestampTz revisit_at;

	if (candidate->running || !candidate->listed || shared_is_evicted(candidate->oid))
		return NEED_NONE;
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
	if (revisit_at != 0 && revisit_at == candidate->revisit_before_start && now >= candidate->started_at &&
		!TimestampDifferenceExceeds(candidate->started_at, now, RESTART_DELAY_MS))
		return NEED_NONE;
	if (served != shared_demand(database) || (installed && revisit_at <= now))
		return NEED_URGENT;
	return installed ? NEED_STANDING : NEED_NONE;
}

static bool
start_relay(Candidate *candidate)
{
	static bool warned;
	BackgroundWorker worker = describe_worker("outbox relay", "outbox_relay_main");
	Database *database = shared_find(candidate->oid);
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	snprintf(worker.bgw_name, BGW_MAXLEN, "outbox relay for database %u", candidate->oid);
	worker.bgw_restart_time = BGW_NEVER_RESTART;
	worker.bgw_main_arg = ObjectIdGetDatum(candidate->oid);
	worker.bgw_notify_pid = MyProcPid;
	if (database != NULL)
	{
		candidate->revisit_before_start = GetCurrentTimestamp();
		SpinLockAcquire(&database->mutex);
		database->revisit_at = candidate->revisit_before_start;
		SpinLockRelease(&database->mutex);
	}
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
				errmsg("outbox found no free worker slot for a relay, and keeps trying"),
				errhint("Raise max_worker_processes."));
	}
	return candidate->running;
}

/* Two slots go to this launcher and to that of logical replication; parallel query gets half of the rest. */
static int
most_relays(void)
{
	return settings.max_relays > 0 ? settings.max_relays : Max(1, (max_worker_processes - 2) / 2);
}

static void
ask_to_yield(int count)
{
	ListCell *cell;

	foreach(cell, candidates)
		count -= ((Candidate *) lfirst(cell))->asked_to_yield;
	foreach(cell, candidates)
	{
		Candidate *candidate = lfirst(cell);
		Database *database = shared_find(candidate->oid);

		if (count <= 0 || !candidate->running || candidate->asked_to_yield)
			continue;
		/* Any other is on its way in or out, and wakes us once it has arrived or left. */
		if (database != NULL && shared_relay_pid(database) != 0)
		{
			candidate->asked_to_yield = true;
			shared_signal(database, SIGNAL_YIELD);
		}
		count--;
	}
}

static void
note_whether_checked(Candidate *candidate)
{
	Database *database = shared_find(candidate->oid);

	candidate->checked = database != NULL &&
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

/* Returns how many with this need found no slot. */
static int
start_relays(Need need, int *free_slots)
{
	TimestampTz now = GetCurrentTimestamp();
	int waiting = 0;
	ListCell *cell;

	foreach(cell, candidates)
	{
		if (need_of(lfirst(cell), now) != need)
			continue;
		if (*free_slots > 0 && start_relay(lfirst(cell)))
			(*free_slots)--;
		else
		{
			*free_slots = 0;
			waiting++;
		}
	}
	return waiting;
}

static void
assign_slots(void)
{
	int free_slots = most_relays();
	ListCell *cell;

	foreach(cell, candidates)
		note_whether_checked(lfirst(cell));
	list_sort(candidates, compare_turns);
	foreach(cell, candidates)
	{
		note_whether_running(lfirst(cell));
		recall_if_unlisted(lfirst(cell));
		free_slots -= ((Candidate *) lfirst(cell))->running;
	}
	ask_to_yield(start_relays(NEED_URGENT, &free_slots));
	start_relays(NEED_STANDING, &free_slots);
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
	pgstat_report_activity(STATE_IDLE, "assigning relays to databases");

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
