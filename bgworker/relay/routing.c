#include "compat.h"

#include "bgworker/relay/fence.h"
#include "bgworker/relay/metadata.h"
#include "bgworker/relay/routing.h"
#include "bgworker/relay/settle.h"
#include "bgworker/relay/unpark.h"

/* Metadata this young is enough to refuse a partition. */
constexpr int FRESH_METADATA_MS = 1000;
constexpr int64 KEYLESS_BATCH_BYTES = 64 * 1024;

/* Events without a key stay on one partition for a batch's worth, and avoid the stalled ones. */
static Partition *
keyless_partition(Topic *topic, int size)
{
	Partition *partition = nullptr;

	for (int tries = 0; tries <= topic->partition_count; tries++)
	{
		partition = topics_partition(topic, (int32) (topic->keyless_turn % topic->partition_count));
		if (!partition->stalled && topic->keyless_bytes < KEYLESS_BATCH_BYTES)
			break;
		topic->keyless_turn++;
		topic->keyless_bytes = 0;
	}
	topic->keyless_bytes += size;
	return partition;
}

static Partition *
partition_for(const Entry *entry)
{
	Topic *topic = entry->topic;

	if (entry->named_partition != ANY_PARTITION)
		return topics_partition(topic, entry->named_partition);
	if (entry->key.data == nullptr)
		return keyless_partition(topic, entry->size);
	return topics_partition(topic,
							rd_kafka_msg_partitioner_murmur2(nullptr, entry->key.data, entry->key.length,
															 topic->partition_count, nullptr, nullptr));
}

/* A stalled partition keeps one event to notice its recovery by: a parked one, which holds no cursor back. */
static void
enqueue(Entry *entry, Partition *partition)
{
	if (partition->stalled && (entry_source(entry) != SOURCE_PARKED || partition->producer != nullptr ||
							   !dlist_is_empty(&partition->queue)))
	{
		settle_as_ready(entry, &partition->ready);
		return;
	}
	if (entry->schema_id != nullptr)
		record_write_prefix((char *) entry->value.data, entry->schema_id->id);
	entry->partition = partition;
	entry_move(entry, STAGE_QUEUED, &partition->queue);
	topics_activate(partition);
}

static bool
awaits_metadata(const Entry *entry)
{
	const Topic *topic = entry->topic;

	return topic->partition_count == 0 || (entry->named_partition >= topic->partition_count &&
										   topic->confirmed_at + FRESH_METADATA_MS < timer_now);
}

/* False if nothing is. Each answer places the topic's waiting entries again. */
static bool
ask_for_what_is_unknown(const Entry *entry)
{
	if (awaits_metadata(entry))
		metadata_want(entry->topic);
	else if (entry->schema_id != nullptr && entry->schema_id->valid_until < timer_now)
		schema_ids_want(entry->schema_id);
	else
		return false;
	return true;
}

static void
place(Entry *entry)
{
	Topic *topic = entry->topic;

	if (topic->held && !entry->is_scout)
		settle_as_ready(entry, &topic->ready);
	else if (lanes_is_held(entry))
		settle_as_blocked(entry);
	else if (!dlist_is_empty(&topic->waiting) || ask_for_what_is_unknown(entry))
		entry_move(entry, STAGE_WAITING, &topic->waiting);
	else if (entry->schema_id != nullptr && entry->schema_id->refusal != nullptr)
		settle_as_refused(entry, entry->schema_id->refusal, HOLD_NONE);
	else if (entry->named_partition >= topic->partition_count)
		settle_as_refused(entry,
						  psprintf("partition %d does not exist; the topic has %d", entry->named_partition,
								   topic->partition_count),
						  HOLD_NONE);
	else
		enqueue(entry, partition_for(entry));
}

static bool
lane_admits(LaneProbe *probe, Entry *entry)
{
	volatile bool admitted = false;

	PG_TRY();
	{
		admitted = lanes_admit(probe, entry);
	}
	PG_CATCH();
	{
		window_remove(entry);
		PG_RE_THROW();
	}
	PG_END_TRY();
	return admitted;
}

/* False if its lane is blocked. After an error the row is not in the window. */
bool
routing_admit(LaneProbe *probe, EventRow row, XLogRecPtr fence)
{
	Entry *entry = window_add(row, fence);
	Topic *topic = entry->topic;

	fence_require(fence);
	if (entry->is_scout)
		topic->partition_count = 0;
	metadata_keep_fresh(topic);
	if (topic->troubled && (!topic->held || entry->is_scout) && !lane_admits(probe, entry))
		settle_as_blocked(entry);
	else
		place(entry);
	return entry->outcome != OUTCOME_BLOCKED;
}

static List *
take_entries(List *taken, dlist_head *queue)
{
	while (!dlist_is_empty(queue))
	{
		Entry *entry = entry_in_stage(dlist_pop_head_node(queue));

		entry->stage = STAGE_NEW;
		taken = lappend(taken, entry);
	}
	return taken;
}

static void
place_all(List *entries)
{
	ListCell *cell;

	foreach(cell, entries)
		place(lfirst(cell));
}

void
routing_release_waiting(Topic *topic)
{
	place_all(take_entries(NIL, &topic->waiting));
}

static List *
take_all_entries(Topic *topic)
{
	List *entries = NIL;

	for (int id = 0; id < topic->partition_slots; id++)
		if (topic->partitions[id] != nullptr)
			entries = take_entries(entries, &topic->partitions[id]->queue);
	return take_entries(entries, &topic->waiting);
}

void
routing_reroute_topic(Topic *topic)
{
	place_all(take_all_entries(topic));
}

/* Those in its queue are older than those that wait. */
void
routing_reroute_queue(Partition *partition)
{
	place_all(take_entries(take_entries(NIL, &partition->queue), &partition->topic->waiting));
}

static void
block_held_lanes(dlist_head *queue)
{
	dlist_mutable_iter each;

	dlist_foreach_modify(each, queue)
		if (lanes_is_held(entry_in_stage(each.cur)))
			settle_as_blocked(entry_in_stage(each.cur));
}

static void
block_successors(const Entry *entry)
{
	if (entry->lane == NO_LANE)
		return;
	if (entry->partition != nullptr)
		block_held_lanes(&entry->partition->queue);
	block_held_lanes(&entry->topic->waiting);
}

/* Nothing of its partition may be flying. */
void
routing_refuse(Entry *entry, const char *error)
{
	settle_as_refused(entry, error, HOLD_NONE);
	block_successors(entry);
}

static int
compare_positions(const ListCell *a, const ListCell *b)
{
	int64 first = ((Entry *) lfirst(a))->position;
	int64 second = ((Entry *) lfirst(b))->position;

	return (first > second) - (first < second);
}

/* One event takes the blame and goes on looking for the topic. The others are parked free of charge. */
void
routing_hold_topic(Topic *topic, const char *error, Hold hold)
{
	List *entries = take_all_entries(topic);

	topic->partition_count = 0;
	for (int id = 0; id < topic->partition_slots; id++)
		if (topic->partitions[id] != nullptr)
			topic->partitions[id]->stalled = false;
	list_sort(entries, compare_positions);
	ListCell *cell;
	foreach(cell, entries)
	{
		Entry *entry = lfirst(cell);

		if (entry->is_scout || !topic->held)
			settle_as_refused(entry, error, hold);
		else
			settle_as_ready(entry, &topic->ready);
	}
}

/* A parked row that an operator has changed is still there, and its lane waits for it. */
void
routing_drop_stale(Entry *entry)
{
	if (entry_source(entry) == SOURCE_PARKED)
	{
		lanes_hold(entry);
		block_successors(entry);
		lanes_release(entry);
		unpark_survey_soon();
	}
	window_remove(entry);
}
