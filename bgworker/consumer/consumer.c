/* The process that serves one database's subscriptions in turn, apart from the relay so as not to delay it.
 */
#include "compat.h"

#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "bgworker/consumer/batch.h"
#include "bgworker/consumer/handler.h"
#include "bgworker/consumer/mirror.h"
#include "bgworker/consumer/tenancy.h"
#include "bgworker/consumer/writer_schemas.h"
#include "bgworker/kafka/health.h"
#include "bgworker/process/process.h"
#include "bgworker/process/report.h"
#include "bgworker/process/wakeup.h"

constexpr int TURN_MS = 1000;
/* A turn is of no use before the clients have connected, which can take this long. */
constexpr int LONGEST_TURN_MS = 5000;

extern PGDLLEXPORT void outbox_consumer_main(Datum argument);

/* Handlers inherit these, so the planner and synchronous_commit stay as the database sets them. */
static const char *const own_settings[][2] = {{"lock_timeout", "1s"}};

static void
heed_interrupts(void)
{
	/* A cancel is meant for a handler, and none is running. */
	QueryCancelPending = false;
	CHECK_FOR_INTERRUPTS();
	if (!ConfigReloadPending)
		return;
	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
	producer_configure();
	writer_schemas_forget();
}

/* True if Kafka has been heard for every subscription. */
static bool
run_cycle(void)
{
	bool all_heard = true;

	timer_tick();
	heed_interrupts();
	health_tend();
	producer_poll_all(nullptr, health_note_error);
	mirror_collect_answers();
	bool schema_came = writer_schemas_tend();
	List *subscriptions = subscriptions_get();
	ListCell *cell;
	foreach(cell, subscriptions)
	{
		Subscription *subscription = lfirst(cell);

		if (schema_came)
			subscription->stuck_until = subscription->held_stuck_until = 0;
		batch_serve(subscription);
		all_heard &= feed_has_spoken(subscription->feed);
	}
	report_activity(nullptr);
	producer_destroy_unused();
	process_report_statistics();
	return all_heard;
}

static void
serve(Database *database, uint64 restarts, uint64 yields)
{
	MemoryContext cycle =
		AllocSetContextCreate(TopMemoryContext, "outbox consumer cycle", ALLOCSET_DEFAULT_SIZES);
	bool yielded = false;

	MemoryContextSwitchTo(cycle);
	timer_tick();
	Millis turn_ends_at = timer_now + LONGEST_TURN_MS;
	process_allow_threads();
	handler_prepare_process();
	tenancy_begin();
	wakeup_open();
	report_begin();
	producer_configure();
	while (!yielded && !step_installation_is_gone() && shared_wants_consumer(database) &&
		   shared_read(database, SIGNAL_RESTART) == restarts)
	{
		if (run_cycle())
			turn_ends_at = Min(turn_ends_at, timer_now + TURN_MS);
		yielded = (shared_read(database, SIGNAL_CONSUMER_YIELD) != yields || tenancy_is_contested()) &&
				  timer_due(turn_ends_at);
		MemoryContextReset(cycle);
		wakeup_wait(yielded ? 0 : timer_take_timeout());
	}
	if (yielded)
		process_keep_report();
	tenancy_hand_over();
}

void
outbox_consumer_main(Datum argument)
{
	/* Read before connecting, which is when the database's own settings are. */
	Database *database = shared_find(DatumGetObjectId(argument));
	uint64 restarts = database != nullptr ? shared_read(database, SIGNAL_RESTART) : 0;
	uint64 yields = database != nullptr ? shared_read(database, SIGNAL_CONSUMER_YIELD) : 0;

	/* Whatever a transaction had not committed is read again, so there is nothing to finish. */
	pqsignal(SIGTERM, die);
	process_connect(DatumGetObjectId(argument), own_settings, lengthof(own_settings));
	if (database != nullptr && process_take_post(database) && !shared_is_evicted(MyDatabaseId))
		serve(database, restarts, yields);
	proc_exit(0);
}
