#include "compat.h"

#include "bgworker/kafka/health.h"
#include "bgworker/relay/metadata.h"
#include "bgworker/relay/routing.h"
#include "bgworker/relay/settle.h"
#include "bgworker/relay/stall.h"

constexpr int DOUBT_AFTER_MS = 500;
constexpr int STALL_AFTER_MS = 3000;
/* By then it holds other partitions up. */
constexpr int STALL_WITH_FULL_WINDOW_AFTER_MS = 1500;
constexpr int LONGEST_USUAL_WAIT_MS = 8000;

/* A moving average. With thousands of busy partitions, each waits long for its turn on the connection. */
static Millis usual_wait;

static void
begin_stall(Partition *partition)
{
	partition->stalled = true;
	ereport(
		WARNING,
		errmsg("outbox: partition %d of topic \"%s\" takes no writes", partition->id, partition->topic->name),
		errdetail("Its events are parked until it does, and spend no attempts."),
		errhint("Check its leader and its in-sync replicas."));
	metadata_want(partition->topic);
	if (partition->producer != nullptr)
		producer_retire(partition->producer);
	else
		routing_reroute_queue(partition);
	timer_run_again();
}

/* With nothing left to send there, nothing could show its recovery. */
static bool
has_nothing_left(Partition *partition)
{
	return partition->producer == nullptr && dlist_is_empty(&partition->queue) && !partition->ready.listed &&
		   settle_is_idle();
}

void
stall_watch(Partition *partition)
{
	Millis patience = window_has_room(SOURCE_LOG) ? STALL_AFTER_MS : STALL_WITH_FULL_WINDOW_AFTER_MS;

	if (partition->stalled)
	{
		partition->stalled = !has_nothing_left(partition);
		return;
	}
	if (partition->waiting_since == 0 || !timer_due(partition->waiting_since + DOUBT_AFTER_MS))
		return;
	health_doubt();
	if (health_time_alive_since(partition->waiting_since) > patience + usual_wait)
		begin_stall(partition);
}

/* A wait that an outage explains does not count. */
static void
note_wait(Partition *partition)
{
	Millis wait = timer_now - partition->waiting_since;

	if (partition->answered_at != timer_now && !partition->stalled && wait <= usual_wait + STALL_AFTER_MS)
		usual_wait = Min((7 * usual_wait + wait) / 8, LONGEST_USUAL_WAIT_MS);
	partition->answered_at = timer_now;
}

/* Its leader has answered. */
void
stall_end(Partition *partition)
{
	note_wait(partition);
	partition->waiting_since = partition->unanswered > 0 ? timer_now : 0;
	if (partition->stalled)
		ereport(LOG, errmsg("outbox: partition %d of topic \"%s\" takes writes again", partition->id,
							partition->topic->name));
	partition->stalled = false;
}
