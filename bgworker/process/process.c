#include "compat.h"

#include <unistd.h>

#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"

#include "bgworker/process/process.h"
#include "bgworker/process/timer.h"

constexpr int STATISTICS_SPACING_MS = 1000;

static bool keep_report;

const char *
process_name(void)
{
	return MyBgworkerEntry->bgw_type;
}

bool
process_is_consumer(void)
{
	return strcmp(process_name(), PROCESS_CONSUMER) == 0;
}

WorkerKind
process_kind(void)
{
	return process_is_consumer() ? WORKER_CONSUMER : WORKER_RELAY;
}

/* Whatever the database or the server sets. */
static void
pin(const char *const (*pinned)[2], int count)
{
	for (int i = 0; i < count; i++)
		if (GetConfigOption(pinned[i][0], true, false) != nullptr)
			SetConfigOption(pinned[i][0], pinned[i][1], PGC_SUSET, PGC_S_OVERRIDE);
}

void
process_connect(Oid database, const char *const (*own_settings)[2], int count)
{
	const char *const common[][2] = {
		{"search_path", "pg_catalog, pg_temp"},
		{"default_transaction_isolation", "read committed"},
		{"default_transaction_read_only", "off"},
		{"session_replication_role", "origin"},
		{"statement_timeout", "0"},
		{"transaction_timeout", "0"},
		{"jit", "off"},
		{"max_parallel_workers_per_gather", "0"},
		{"application_name", process_name()},
	};

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
	pin(common, lengthof(common));
	pin(own_settings, count);
}

static void
leave_post(int code, Datum argument)
{
	Database *database = shared_own_database();
	WorkerPost *post = &database->posts[process_kind()];

	SpinLockAcquire(&database->mutex);
	post->pid = 0;
	post->latch = nullptr;
	if (!keep_report)
		post->report = (RelayReport){.state = RELAY_STOPPED};
	SpinLockRelease(&database->mutex);
	pg_memory_barrier();
	shared_wake_launcher();
}

/* Holds it until the process exits. False if the database has a worker of this kind already. */
bool
process_take_post(Database *database)
{
	WorkerKind kind = process_kind();
	WorkerPost *post = &database->posts[kind];

	SpinLockAcquire(&database->mutex);
	bool vacant = post->pid == 0;
	if (vacant)
	{
		post->pid = MyProcPid;
		post->latch = MyLatch;
		/* Until it finds otherwise, so that a relay that dies early gets a successor. */
		database->installed |= kind == WORKER_RELAY;
	}
	SpinLockRelease(&database->mutex);
	if (vacant)
		before_shmem_exit(leave_post, 0);
	shared_wake_launcher();
	return vacant;
}

/* For a worker that only ends its turn: sessions go on seeing its last state. */
void
process_keep_report(void)
{
	keep_report = true;
}

static void
exit_without_handlers(int code, Datum argument)
{
	fflush(nullptr);
	_exit(code);
}

/* The exit handlers of OpenSSL and others would free what librdkafka's threads still use. */
void
process_allow_threads(void)
{
	on_proc_exit(exit_without_handlers, 0);
}

/* Autovacuum hears of a worker's writes only through this. False while it is too soon. */
bool
process_report_statistics(void)
{
	static Millis reported_at;

	if (timer_now < reported_at + STATISTICS_SPACING_MS)
		return false;
	reported_at = timer_now;
	pgstat_report_stat(true);
	return true;
}
