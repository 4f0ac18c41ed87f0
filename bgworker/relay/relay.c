#include "compat.h"

#include "postmaster/interrupt.h"
#include "utils/memutils.h"

#include "bgworker/exactly_once/round.h"
#include "bgworker/kafka/health.h"
#include "bgworker/process/report.h"
#include "bgworker/process/step.h"
#include "bgworker/process/wakeup.h"
#include "bgworker/registry/client_registry.h"
#include "bgworker/relay/changes.h"
#include "bgworker/relay/dispatch.h"
#include "bgworker/relay/doze.h"
#include "bgworker/relay/evacuate.h"
#include "bgworker/relay/expiry.h"
#include "bgworker/relay/fence.h"
#include "bgworker/relay/housekeeping.h"
#include "bgworker/relay/intake.h"
#include "bgworker/relay/metadata.h"
#include "bgworker/relay/priming.h"
#include "bgworker/relay/progress.h"
#include "bgworker/relay/relay.h"
#include "bgworker/relay/review.h"
#include "bgworker/relay/settle.h"
#include "bgworker/relay/unpark.h"
#include "store/settings.h"

constexpr int WIND_DOWN_MS = 2000;
constexpr int SAVE_WITHIN_MS = 1000;
constexpr int LEAVE_WITHIN_MS = WIND_DOWN_MS + SAVE_WITHIN_MS;
constexpr int TURN_MS = 2000;
constexpr int REVISIT_WHILE_DOWN_MS = 5000;

typedef struct Relay
{
	Database *database;
	Summons summons;
	Millis started_at;
	const Standing *standing; /* NULL while unknown */
	bool tidy;				  /* no discarded row or expired claim waits to be removed */
	uint64 saves_heeded;
	Millis stopped_reading_at;
	Millis leave_by;
	Departure departure;
} Relay;

static bool
is_leaving(const Relay *relay)
{
	return relay->leave_by != NEVER;
}

static bool
may_publish(const Relay *relay)
{
	const Standing *standing = relay->standing;

	return standing != nullptr && !standing->outdated && !standing->paused && !standing->restored &&
		   !standing->needs_restart && producer_is_configured();
}

static void
reload_settings(void)
{
	const char *registry = pstrdup(client_registry_urls(settings.schema_registry_url));

	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
	report_lift_fence();
	bool reconfigured = producer_configure();
	if (reconfigured)
		metadata_forget();
	if (reconfigured || strcmp(registry, client_registry_urls(settings.schema_registry_url)) != 0)
		schema_ids_forget();
}

static void
heed_interrupts(Relay *relay)
{
	/* A cancel is meant for a step, and none is running. */
	QueryCancelPending = false;
	CHECK_FOR_INTERRUPTS();
	if (ConfigReloadPending)
		reload_settings();
	relay->standing = changes_heed();
	if (ShutdownRequestPending || round_needs_new_relay() ||
		shared_read(relay->database, SIGNAL_RESTART) != relay->summons.restart ||
		(relay->standing != nullptr && relay->standing->needs_restart))
	{
		relay->departure = (Departure){};
		relay->leave_by = Min(relay->leave_by, timer_now + LEAVE_WITHIN_MS);
	}
}

static void
hear_from_kafka(void)
{
	timer_tick();
	producer_poll_all(review_note_answer, health_note_error);
	metadata_tend();
	priming_tend();
	schema_ids_tend();
	review_partitions();
}

static void
publish(const Relay *relay, bool look)
{
	if (!health_is_up())
		return;
	if (round_recover() && unpark_survey())
	{
		if (look || intake_has_backlog())
			intake_read(relay->standing->heeded, relay->summons.restart);
		unpark_read();
		hear_from_kafka();
	}
	dispatch_queues();
}

/* A pause waits for no answers, since it is the operator's brake. */
static bool
may_linger(const Relay *relay)
{
	return is_leaving(relay) && !timer_due(relay->stopped_reading_at + LONGEST_FAREWELL_MS) &&
		   producer_any_awaits_answers();
}

/* Sends from the window for a while, then hears out what flies, so that nothing has to be sent twice. */
static void
wind_down(Relay *relay)
{
	relay->stopped_reading_at = Min(relay->stopped_reading_at, timer_now);
	if (window_is_empty())
		return;
	bool may_send = health_is_up() && (relay->standing == nullptr || !relay->standing->restored);
	if (may_send && !timer_due(relay->stopped_reading_at + WIND_DOWN_MS))
	{
		if (relay->standing != nullptr)
			dispatch_queues();
	}
	else if (may_send && may_linger(relay))
		relay->leave_by = Max(relay->leave_by, timer_now + SAVE_WITHIN_MS);
	else
		evacuate_window();
}

static void
keep_books(Relay *relay)
{
	uint64 saves = shared_read(relay->database, SIGNAL_SAVE);
	bool at_once = saves != relay->saves_heeded || is_leaving(relay);

	relay->saves_heeded = saves;
	settle_tend(at_once);
	progress_save(at_once || (!may_publish(relay) && window_is_empty()));
	round_tidy(is_leaving(relay));
	housekeeping_tidy();
	if (relay->standing == nullptr || is_leaving(relay))
		return;
	if (relay->standing->outdated)
	{
		relay->tidy = true;
		return;
	}
	relay->tidy = relay->standing->restored || changes_dispose_of_marked();
	if (!relay->standing->restored)
	{
		housekeeping_turn_ring();
		relay->tidy &= expiry_tend();
	}
	housekeeping_count_backlog(!may_publish(relay) || !health_is_up() ||
							   (fence_is_waiting() && !window_has_room(SOURCE_LOG)));
}

/* How long this database could do without a relay, if nothing is committed meanwhile. */
static Millis
time_to_spare(const Relay *relay)
{
	Millis until_housekeeping = Max(housekeeping_interval(), REVISIT_WHILE_DOWN_MS);

	if (relay->standing == nullptr || !relay->tidy || health_is_checking())
		return 0;
	if (!may_publish(relay))
		return until_housekeeping;
	if (!health_is_up())
		return REVISIT_WHILE_DOWN_MS;
	if (!window_is_empty() || !intake_is_caught_up() || !round_is_idle())
		return 0;
	return Max(0, Min(unpark_next_work() - timer_now, until_housekeeping));
}

static void
yield_if_asked(Relay *relay, uint64 demand)
{
	if (is_leaving(relay) || shared_read(relay->database, SIGNAL_YIELD) == relay->summons.yield)
		return;
	Millis spare = time_to_spare(relay);
	/* A silent broker takes a whole turn to show as down. */
	if (spare == 0 && (!timer_due(relay->started_at + TURN_MS) || health_is_checking()))
		return;
	relay->departure = (Departure){.yielded = true, .served = demand, .revisit_after = spare};
	relay->leave_by = timer_now + LEAVE_WITHIN_MS;
	timer_run_again();
}

static const char *
activity(const Relay *relay)
{
	if (relay->standing == nullptr)
		return "waiting to read its tables";
	if (relay->standing->outdated)
		return "waiting for ALTER EXTENSION outbox UPDATE";
	if (relay->standing->restored)
		return "restored copy: waiting for outbox.resume()";
	if (relay->standing->paused)
		return "paused";
	if (!producer_is_configured())
		return "not configured";
	if (report_current_state() == RELAY_FENCED)
		return "fenced by another server";
	if (!health_is_up())
		return "waiting for Kafka";
	if (!round_is_idle() && window_is_empty())
		return "asking Kafka how an earlier transaction ended";
	if (fence_is_waiting() && !window_is_empty())
		return "waiting for a synchronous standby";
	return window_is_empty() ? nullptr : "publishing";
}

static void
run_cycle(Relay *relay)
{
	uint64 demand = shared_demand(relay->database);

	timer_tick();
	heed_interrupts(relay);
	health_tend();
	hear_from_kafka();
	bool look = doze_decide(may_publish(relay) && health_is_up());
	if (may_publish(relay) && !is_leaving(relay))
	{
		relay->stopped_reading_at = NEVER;
		publish(relay, look);
		round_tend(!intake_is_caught_up());
	}
	else
	{
		wind_down(relay);
		round_tend(false);
	}
	keep_books(relay);
	yield_if_asked(relay, demand);
	report_activity(activity(relay));
}

static bool
is_done(const Relay *relay)
{
	return step_installation_is_gone() ||
		   (is_leaving(relay) && ((window_is_empty() && progress_is_saved()) || timer_due(relay->leave_by)));
}

Departure
relay_run(Summons summons)
{
	MemoryContext cycle =
		AllocSetContextCreate(TopMemoryContext, "outbox relay cycle", ALLOCSET_DEFAULT_SIZES);
	Relay relay = {.database = shared_own_database(),
				   .summons = summons,
				   .stopped_reading_at = NEVER,
				   .leave_by = NEVER};

	MemoryContextSwitchTo(cycle);
	timer_tick();
	relay.started_at = timer_now;
	wakeup_open();
	report_begin();
	round_choose_mode();
	producer_configure();
	for (run_cycle(&relay); !is_done(&relay); run_cycle(&relay))
	{
		MemoryContextReset(cycle);
		wakeup_wait(timer_take_timeout());
	}
	return relay.departure;
}
