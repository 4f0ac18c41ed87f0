/* The relay as a server process: how it connects, and what it tells the launcher as it leaves. */
#include "compat.h"

#include "access/xact.h"
#include "postmaster/interrupt.h"
#include "utils/timestamp.h"

#include "bgworker/process/process.h"
#include "bgworker/relay/doze.h"
#include "bgworker/relay/relay.h"
#include "store/catalog.h"
#include "store/shared.h"

extern PGDLLEXPORT void outbox_relay_main(Datum argument);

static const char *const own_settings[][2] = {
	/* A user's lock on a row must hold up no other event. */
	{"lock_timeout", "20ms"},
	/* A lost cursor or outcome only repeats an event. */
	{"synchronous_commit", "off"},
	/* Its tables grow and empty faster than their statistics follow. */
	{"plan_cache_mode", "force_custom_plan"},
	{"enable_seqscan", "off"},
	{"enable_hashjoin", "off"},
	{"enable_mergejoin", "off"},
	{"enable_bitmapscan", "off"},
	{"enable_indexscan", "on"},
	{"enable_nestloop", "on"},
};

static bool
is_installed(void)
{
	StartTransactionCommand();
	bool installed = catalog_is_installed();
	CommitTransactionCommand();
	return installed;
}

static void
tell_launcher(Database *database, bool installed, uint64 served, Millis revisit_after)
{
	TimestampTz revisit_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), revisit_after);

	SpinLockAcquire(&database->mutex);
	database->installed = installed;
	database->served = served;
	database->revisit_at = revisit_at;
	SpinLockRelease(&database->mutex);
}

static void
stop_dozing(int code, Datum argument)
{
	doze_end();
}

static void
serve(Database *database, uint64 restarts, uint64 demand)
{
	Summons summons = {.restart = restarts, .yield = shared_read(database, SIGNAL_YIELD)};

	if (!process_take_post(database))
		return;
	/* Exit callbacks run in reverse, so commits wake somebody again before the post is left. */
	before_shmem_exit(stop_dozing, 0);
	if (shared_is_evicted(MyDatabaseId))
		return;
	if (!is_installed())
	{
		tell_launcher(database, false, demand, 0);
		return;
	}
	process_allow_threads();
	Departure departure = relay_run(summons);
	if (departure.yielded)
		process_keep_report();
	tell_launcher(database, true, departure.served, departure.revisit_after);
}

void
outbox_relay_main(Datum argument)
{
	/* Read before connecting, which is when the database's own settings are. */
	Database *database = shared_find(DatumGetObjectId(argument));
	uint64 restarts = database != nullptr ? shared_read(database, SIGNAL_RESTART) : 0;
	uint64 demand = database != nullptr ? shared_demand(database) : 0;

	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	process_connect(DatumGetObjectId(argument), own_settings, lengthof(own_settings));

	if (database != nullptr)
		serve(database, restarts, demand);
	/* A first visitor could miss a change of settings, so it only calls for a successor. */
	else if (is_installed() && shared_own_database() != nullptr)
		shared_signal(shared_own_database(), SIGNAL_RESTART);
	proc_exit(0);
}
