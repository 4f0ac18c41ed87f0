#include "compat.h"

#include "common/hashfn.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "bgworker/relay/topics.h"

dlist_head topics_active_partitions = DLIST_STATIC_INIT(topics_active_partitions);

static MemoryContext memory;
static HTAB *by_name;
static List *all;
static Topic *last_used;

static void
create_table(void)
{
	HASHCTL options = {.keysize = MAX_TOPIC_LENGTH + 1, .entrysize = sizeof(Topic)};

	memory = AllocSetContextCreate(TopMemoryContext, "outbox topics", ALLOCSET_DEFAULT_SIZES);
	options.hcxt = memory;
	by_name = hash_create("outbox topics", 64, &options, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
}

static void
initialize(Topic *topic, const char *name)
{
	MemoryContext caller = MemoryContextSwitchTo(memory);

	memset(topic, 0, sizeof(Topic));
	topic->name_length = (int) strlcpy(topic->name, name, sizeof(topic->name));
	topic->hash = hash_bytes_extended((const unsigned char *) name, topic->name_length, 0);
	topic->keyless_turn = (uint32) MyProcPid;
	topic->ready.topic = topic;
	dlist_init(&topic->waiting);
	all = lappend(all, topic);
	MemoryContextSwitchTo(caller);
}

Topic *
topics_get(Bytes name)
{
	int length = Min(name.length, MAX_TOPIC_LENGTH);

	if (last_used != nullptr && bytes_equal(name, (Bytes){last_used->name, last_used->name_length}))
		return last_used;
	if (by_name == nullptr)
		create_table();
	char key[MAX_TOPIC_LENGTH + 1];
	memcpy(key, name.data, length);
	key[length] = '\0';
	bool found;
	last_used = hash_search(by_name, key, HASH_ENTER, &found);
	if (!found)
		initialize(last_used, key);
	return last_used;
}

List *
topics_all(void)
{
	return all;
}

MemoryContext
topics_memory(void)
{
	return memory;
}

/* Nothing may point to a topic any more. */
void
topics_forget_all(void)
{
	if (memory != nullptr)
		MemoryContextDelete(memory);
	memory = nullptr;
	by_name = nullptr;
	all = NIL;
	last_used = nullptr;
	dlist_init(&topics_active_partitions);
}

static void
add_partition_slots(Topic *topic, int slots)
{
	Partition **partitions = MemoryContextAllocZero(memory, slots * sizeof(Partition *));

	if (topic->partitions != nullptr)
	{
		memcpy((void *) partitions, (void *) topic->partitions, topic->partition_slots * sizeof(Partition *));
		pfree((void *) topic->partitions);
	}
	topic->partitions = partitions;
	topic->partition_slots = slots;
}

Partition *
topics_partition(Topic *topic, int32 id)
{
	if (id >= topic->partition_slots)
		add_partition_slots(topic, Max(id + 1, topic->partition_count));
	if (topic->partitions[id] != nullptr)
		return topic->partitions[id];

	Partition *partition = MemoryContextAllocZero(memory, sizeof(Partition));
	partition->topic = topic;
	partition->id = id;
	partition->ready = (ReadyQueue){.topic = topic, .partition = partition};
	dlist_init(&partition->queue);
	dlist_init(&partition->flight);
	topic->partitions[id] = partition;
	return partition;
}

void
topics_activate(Partition *partition)
{
	if (!partition->active)
		dlist_push_tail(&topics_active_partitions, &partition->node);
	partition->active = true;
}
