#include "compat.h"

#include "bgworker/kafka/health.h"
#include "bgworker/kafka/lookup.h"
#include "bgworker/relay/metadata.h"
#include "bgworker/relay/routing.h"

constexpr int CONCURRENT_LOOKUPS = 8;
constexpr int LOOKUP_SPACING_MS = 50;
/* A broker that creates topics on demand first says that they do not exist. */
constexpr int CREATION_GRACE_MS = 1000;

typedef struct TopicLookup
{
	Lookup lookup;
	Topic *topic; /* NULL while free */
} TopicLookup;

static TopicLookup lookups[CONCURRENT_LOOKUPS];
static dlist_head wanted = DLIST_STATIC_INIT(wanted);

void
metadata_want(Topic *topic)
{
	if (topic->lookup_wanted || topic->lookup_running)
		return;
	topic->lookup_wanted = true;
	dlist_push_tail(&wanted, &topic->lookup_node);
	timer_run_again();
}

static void
ask_again(Topic *topic)
{
	topic->next_lookup_at = timer_now + LOOKUP_SPACING_MS;
	metadata_want(topic);
}

static void
note_unusable(Topic *topic, rd_kafka_resp_err_t error)
{
	bool missing = error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART || error == RD_KAFKA_RESP_ERR_NO_ERROR ||
				   error == RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;

	if (topic->missing_since == 0)
		topic->missing_since = timer_now;
	if (missing && !topic->held && timer_now < topic->missing_since + CREATION_GRACE_MS)
	{
		ask_again(topic);
		return;
	}
	topic->missing_since = 0;
	routing_hold_topic(topic, missing ? "topic does not exist" : rd_kafka_err2str(error),
					   HOLD_FOR_AN_ATTEMPT);
}

/* Retires the producers of those that might never land. */
static bool
has_flights(const Topic *topic, int partition_count)
{
	bool found = false;

	for (int id = 0; id < topic->partition_slots; id++)
	{
		const Partition *partition = topic->partitions[id];

		if (partition == nullptr || partition->producer == nullptr)
			continue;
		found = true;
		if (partition->stalled || id >= partition_count)
			producer_retire(partition->producer);
	}
	return found;
}

/* Another count moves keys to other partitions, so all that was placed by the old one is placed again. */
static void
confirm(Topic *topic, int partition_count)
{
	bool changed = partition_count != topic->routed_count;

	topic->missing_since = 0;
	if (changed && has_flights(topic, partition_count))
	{
		topic->partition_count = 0;
		ask_again(topic);
		return;
	}
	topic->partition_count = topic->routed_count = partition_count;
	topic->confirmed_at = timer_now;
	if (changed)
		routing_reroute_topic(topic);
	else
		routing_release_waiting(topic);
}

static void
apply(Topic *topic, const Lookup *answer)
{
	topic->lookup_running = false;
	if (answer->error != RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		health_doubt();
		ask_again(topic);
	}
	else if (answer->topic_error != RD_KAFKA_RESP_ERR_NO_ERROR || answer->partition_count == 0)
		note_unusable(topic, answer->topic_error);
	else
		confirm(topic, answer->partition_count);
}

static void
start_next(TopicLookup *free_slot)
{
	dlist_iter each;

	dlist_foreach(each, &wanted)
	{
		Topic *topic = dlist_container(Topic, lookup_node, each.cur);

		if (!timer_due(topic->next_lookup_at))
			continue;
		if (lookup_start(&free_slot->lookup, topic->name))
		{
			dlist_delete(each.cur);
			topic->lookup_wanted = false;
			topic->lookup_running = true;
			free_slot->topic = topic;
		}
		return;
	}
}

void
metadata_tend(void)
{
	for (int i = 0; i < CONCURRENT_LOOKUPS; i++)
	{
		TopicLookup *slot = &lookups[i];

		if (slot->topic != nullptr && lookup_finish(&slot->lookup))
		{
			apply(slot->topic, &slot->lookup);
			slot->topic = nullptr;
		}
		if (slot->topic == nullptr && health_is_up())
			start_next(slot);
	}
}

bool
metadata_is_idle(void)
{
	for (int i = 0; i < CONCURRENT_LOOKUPS; i++)
		if (lookups[i].topic != nullptr)
			return false;
	return dlist_is_empty(&wanted);
}

/* For new settings, which may name another cluster. */
void
metadata_forget(void)
{
	ListCell *cell;

	foreach(cell, topics_all())
		((Topic *) lfirst(cell))->partition_count = 0;
}
