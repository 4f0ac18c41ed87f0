#include "compat.h"

#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "bgworker/process/candidates.h"
#include "bgworker/process/launcher.h"
#include "bgworker/process/process.h"
#include "store/settings.h"
#include "store/shared.h"

constexpr int NAP_MS = 1000;

/* How the workers of one kind fare in a round of assignments. */
typedef struct Slots
{
	int free;
	int running;
	int waiting;
	bool refused; /* the server itself had no slot */
} Slots;

extern PGDLLEXPORT void outbox_launcher_main(Datum argument);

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

static bool
start_worker(Candidate *candidate)
{
	static bool warned;
	bool is_relay = candidate->kind == WORKER_RELAY;
	const char *type = is_relay ? PROCESS_RELAY : PROCESS_CONSUMER;
	BackgroundWorker worker = describe_worker(type, is_relay ? "outbox_relay_main" : "outbox_consumer_main");
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	snprintf(worker.bgw_name, BGW_MAXLEN, "%s for database %u", type, candidate->oid);
	worker.bgw_restart_time = BGW_NEVER_RESTART;
	worker.bgw_main_arg = ObjectIdGetDatum(candidate->oid);
	worker.bgw_notify_pid = MyProcPid;
	if (is_relay)
		candidate_mark_relay_start(candidate);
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
ask_to_yield(WorkerKind kind, int count)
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
		if (candidate_is_at_post(candidate))
		{
			candidate->asked_to_yield = true;
			shared_signal(shared_find(candidate->oid),
						  kind == WORKER_RELAY ? SIGNAL_YIELD : SIGNAL_CONSUMER_YIELD);
		}
		count--;
	}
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

		if (candidate_need(candidate, now) != need)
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
make_room(WorkerKind kind, const Slots *own, const Slots *other)
{
	ask_to_yield(kind, Max(own->waiting, other->refused && other->running == 0));
}

static void
assign_slots(void)
{
	Slots slots[] = {[WORKER_RELAY] = {.free = most_workers(settings.max_relays, 2)},
					 [WORKER_CONSUMER] = {.free = most_workers(settings.max_consumers, 3)}};

	candidates_review();
	ListCell *cell;
	foreach(cell, candidates)
	{
		Candidate *candidate = lfirst(cell);

		slots[candidate->kind].free -= candidate->running;
		slots[candidate->kind].running += candidate->running;
	}
	start_workers(NEED_URGENT, slots);
	make_room(WORKER_RELAY, &slots[WORKER_RELAY], &slots[WORKER_CONSUMER]);
	make_room(WORKER_CONSUMER, &slots[WORKER_CONSUMER], &slots[WORKER_RELAY]);
	if (!slots[WORKER_CONSUMER].refused)
		start_workers(NEED_STANDING, slots);
}

static void
withdraw_latch(int code, Datum argument)
{
	shared->launcher_latch = nullptr;
}

void
outbox_launcher_main(Datum argument)
{
	uint32 list_version = pg_atomic_read_u32(&shared->database_list_version) - 1;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	pqsignal(SIGINT, SIG_IGN);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(nullptr, nullptr, 0);
	SetConfigOption("default_transaction_isolation", "read committed", PGC_SUSET, PGC_S_OVERRIDE);
	before_shmem_exit(withdraw_latch, 0);
	shared->launcher_latch = MyLatch;
	pgstat_report_activity(STATE_IDLE, "assigning workers to databases");

	while (!ShutdownRequestPending)
	{
		uint32 version = pg_atomic_read_u32(&shared->database_list_version);

		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
			candidates_visit_again();
		}
		if (version != list_version)
			candidates_read_databases();
		list_version = version;
		assign_slots();
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, NAP_MS, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	/* Not 0, which would tell the postmaster never to start it again. */
	proc_exit(1);
}
