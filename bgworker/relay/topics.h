/* What the relay knows of each topic and partition, and the queues in which their events wait. */
#ifndef OUTBOX_TOPICS_H
#define OUTBOX_TOPICS_H

#include "lib/ilist.h"

#include "bgworker/kafka/producer.h"
#include "format/topic_name.h"

/* The value of outbox.parked.queue for events that wait for no particular partition. */
constexpr int TOPIC_QUEUE = -1;

typedef struct Topic Topic;
typedef struct Partition Partition;

/* The relay's place among the parked rows that are ready, for one topic or one stalled partition. */
typedef struct ReadyQueue
{
	dlist_node node;
	bool listed; /* it may have rows after `after` */
	int64 after;
	Topic *topic;
	Partition *partition; /* NULL for TOPIC_QUEUE */
} ReadyQueue;

struct Partition
{
	Topic *topic;
	int32 id;
	dlist_node node;
	bool active; /* listed in topics_active_partitions */
	dlist_head queue;
	ReadyQueue ready;

	dlist_head flight;	/* sent, and not acknowledged */
	Producer *producer; /* of the flight */
	int unanswered;
	int64 flight_bytes;
	bool flight_failed;

	uint64 acknowledged_by; /* a producer's serial */
	Millis acknowledged_at;
	Millis waiting_since; /* for any answer from its leader; 0 if it awaits none */
	Millis answered_at;
	Millis careful_until;
	int group_limit;
	bool stalled;
	Millis probed_at;
};

struct Topic
{
	char name[MAX_TOPIC_LENGTH + 1];
	int name_length;
	uint64 hash;
	TopicHandle handles[PRODUCER_ROLES];

	int partition_count; /* 0 until metadata confirms the topic */
	int routed_count;	 /* the count by which the queues were filled */
	Millis confirmed_at;
	Millis missing_since;
	Millis next_lookup_at;
	dlist_node lookup_node;
	bool lookup_wanted;
	bool lookup_running;
	dlist_head waiting; /* for metadata */

	List *schema_ids;
	Partition **partitions;
	int partition_slots;
	uint32 keyless_turn;
	int64 keyless_bytes;
	int64 batch_limit; /* in bytes, learnt from refusals; 0 for none */
	Millis batch_limit_until;

	ReadyQueue ready;
	bool troubled;	/* it may have parked rows */
	bool held;		/* a parked row stands for the whole topic */
	bool suspected; /* it was in a transaction that Kafka denied */
	int holders_settling;
	int64 published; /* since the cursor was last saved */
	int64 published_bytes;
};

extern dlist_head topics_active_partitions;

extern Topic *topics_get(Bytes name);
extern List *topics_all(void);
extern MemoryContext topics_memory(void);
extern void topics_forget_all(void);
extern Partition *topics_partition(Topic *topic, int32 id);
extern void topics_activate(Partition *partition);

#endif
