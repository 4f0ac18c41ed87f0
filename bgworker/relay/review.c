/* Kafka refuses whole batches, so an event takes the blame only when it was refused alone. */
#include "compat.h"

#include "bgworker/kafka/health.h"
#include "bgworker/process/report.h"
#include "bgworker/relay/dispatch.h"
#include "bgworker/relay/progress.h"
#include "bgworker/relay/review.h"
#include "bgworker/relay/routing.h"
#include "bgworker/relay/settle.h"
#include "bgworker/relay/stall.h"

/* Each refusal costs a fast producer, so this also bounds how often one is built. */
constexpr int CAREFUL_FOR_MS = 1000;
constexpr Millis BATCH_LIMIT_LASTS_MS = 10 * 60 * 1000;

typedef enum Fault
{
	FAULT_NONE, /* no answer, or an innocent record of a bad batch */
	FAULT_OF_CLIENT,
	FAULT_OF_RECORDS,
	FAULT_OF_SIZE,
	FAULT_TOPIC_CHANGED,
	FAULT_TOPIC_DENIED
} Fault;

/* The gravest fault in a flight, and the entries that met it. */
typedef struct Findings
{
	Fault fault;
	rd_kafka_resp_err_t error;
	int count;
	int64 weight;
	Entry *first;
} Findings;

/* RD_KAFKA_RESP_ERR__INVALID_DIFFERENT_RECORD, which librdkafka has from 2.4 on. */
constexpr int ERROR_OF_ANOTHER_RECORD = -138;

static Fault
fault_of(rd_kafka_resp_err_t error)
{
	switch ((int) error)
	{
		case RD_KAFKA_RESP_ERR_NO_ERROR:
		case ERROR_OF_ANOTHER_RECORD:
			return FAULT_NONE;
		case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
		case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
			return FAULT_TOPIC_DENIED;
		case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
		case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
		case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
			return FAULT_TOPIC_CHANGED;
		case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
		case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
			return FAULT_OF_SIZE;
		case RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER:
		case RD_KAFKA_RESP_ERR_DUPLICATE_SEQUENCE_NUMBER:
		case RD_KAFKA_RESP_ERR_UNKNOWN_PRODUCER_ID:
		case RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH:
		case RD_KAFKA_RESP_ERR_INVALID_PRODUCER_ID_MAPPING:
		case RD_KAFKA_RESP_ERR_PRODUCER_FENCED:
		case RD_KAFKA_RESP_ERR_INVALID_TXN_STATE:
		case RD_KAFKA_RESP_ERR_CONCURRENT_TRANSACTIONS:
		case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
		case RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS:
		case RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE:
		case RD_KAFKA_RESP_ERR_NOT_COORDINATOR:
		case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
		case RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE:
		case RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION:
		case RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT:
		case RD_KAFKA_RESP_ERR_BROKER_NOT_AVAILABLE:
		case RD_KAFKA_RESP_ERR_REPLICA_NOT_AVAILABLE:
		case RD_KAFKA_RESP_ERR_NETWORK_EXCEPTION:
		case RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS:
		case RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS_AFTER_APPEND:
		case RD_KAFKA_RESP_ERR_KAFKA_STORAGE_ERROR:
			return FAULT_OF_CLIENT;
		default:
			return error < RD_KAFKA_RESP_ERR_UNKNOWN ? FAULT_OF_CLIENT : FAULT_OF_RECORDS;
	}
}

static void
note_leader_answered(Partition *partition, Producer *producer)
{
	producer->answered = true;
	/* A probe's transaction may yet wait for another stalled partition. */
	if (!producer->transactional || !partition->stalled)
		stall_end(partition);
	health_note_answer();
}

static void
note_published(Entry *entry)
{
	progress_note_published(entry);
	if (entry_source(entry) == SOURCE_LOG)
		window_remove(entry);
	else
		settle_as_published(entry);
}

static void
acknowledge(Entry *entry)
{
	Partition *partition = entry->partition;

	partition->flight_bytes -= dispatch_weight(entry);
	if (partition->producer->role == PRODUCER_FAST)
	{
		partition->acknowledged_by = partition->producer->serial;
		partition->acknowledged_at = timer_now;
	}
	note_leader_answered(partition, partition->producer);
	if (partition->producer->transactional)
		window_exempt(entry, true);
	else
		note_published(entry);
}

static bool
spoils_producer(Fault fault, const Producer *producer)
{
	/* A client remembers an error about a topic for longer than it holds. */
	if (fault >= FAULT_TOPIC_CHANGED)
		return true;
	return !producer->transactional && (producer->role == PRODUCER_FAST || fault == FAULT_OF_CLIENT);
}

void
review_note_answer(void *flying_entry, rd_kafka_resp_err_t answer)
{
	Entry *entry = flying_entry;
	Partition *partition = entry->partition;

	partition->unanswered--;
	if (answer == RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		acknowledge(entry);
		return;
	}
	entry->answer = answer;
	partition->flight_failed = true;
	partition->producer->halted |= partition->producer->transactional;
	Fault fault = fault_of(answer);
	if (fault == FAULT_OF_RECORDS || fault == FAULT_OF_SIZE || fault == FAULT_TOPIC_DENIED)
		note_leader_answered(partition, partition->producer);
	if (spoils_producer(fault, partition->producer))
		producer_retire(partition->producer);
}

static Findings
examine_flight(Partition *partition)
{
	Findings findings = {.fault = FAULT_NONE};
	dlist_iter each;

	dlist_foreach(each, &partition->flight)
	{
		Entry *entry = entry_in_stage(each.cur);
		Fault fault = fault_of(entry->answer);

		if (fault > findings.fault)
			findings = (Findings){.fault = fault, .error = entry->answer, .first = entry};
		if (fault == findings.fault)
		{
			findings.count++;
			findings.weight += dispatch_weight(entry);
		}
	}
	return findings;
}

/* Returns the stale ones. */
static List *
return_flight_to_queue(Partition *partition)
{
	List *stale = NIL;

	while (!dlist_is_empty(&partition->flight))
	{
		Entry *entry = entry_in_stage(dlist_tail_node(&partition->flight));

		dlist_delete(&entry->in_stage);
		dlist_push_head(&partition->queue, &entry->in_stage);
		entry->stage = STAGE_QUEUED;
		window_exempt(entry, false);
		if (entry->is_stale)
			stale = lappend(stale, entry);
	}
	partition->producer->flights--;
	partition->producer = nullptr;
	partition->unanswered = 0;
	partition->flight_bytes = 0;
	partition->flight_failed = false;
	return stale;
}

static void
narrow_down(Partition *partition, const Findings *findings)
{
	Topic *topic = partition->topic;

	if (findings->count > 1 || !findings->first->was_refused)
		partition->careful_until = timer_now + CAREFUL_FOR_MS;
	if (findings->count == 1)
		routing_refuse(findings->first, rd_kafka_err2str(findings->error));
	else if (findings->fault == FAULT_OF_RECORDS)
		partition->group_limit = Min(findings->count, LARGEST_GROUP) / 2;
	else
	{
		if (timer_now >= topic->batch_limit_until || findings->weight / 2 < topic->batch_limit)
			topic->batch_limit = findings->weight / 2;
		topic->batch_limit_until = timer_now + BATCH_LIMIT_LASTS_MS;
	}
}

static void
land(Partition *partition)
{
	Findings findings = examine_flight(partition);
	List *stale = return_flight_to_queue(partition);

	if (findings.count == 0)
		partition->group_limit = Min(2 * partition->group_limit, LARGEST_GROUP);
	else if (findings.fault == FAULT_OF_RECORDS || findings.fault == FAULT_OF_SIZE)
		narrow_down(partition, &findings);
	else if (findings.fault == FAULT_TOPIC_DENIED)
		routing_hold_topic(partition->topic, rd_kafka_err2str(findings.error), HOLD_FOR_AN_ATTEMPT);
	else if (findings.fault == FAULT_TOPIC_CHANGED)
		partition->topic->partition_count = 0;

	ListCell *cell;
	foreach(cell, stale)
		if (((Entry *) lfirst(cell))->stage == STAGE_QUEUED)
			routing_drop_stale(lfirst(cell));
	if (findings.count > 0 && (partition->stalled || partition->topic->held))
		routing_reroute_queue(partition);
}

static List *
partitions_flying_with(const Producer *producer)
{
	List *partitions = NIL;
	dlist_iter each;

	dlist_foreach(each, &topics_active_partitions)
		if (dlist_container(Partition, node, each.cur)->producer == producer)
			partitions = lappend(partitions, dlist_container(Partition, node, each.cur));
	return partitions;
}

FlightSummary
review_summarize_flights(const Producer *producer)
{
	FlightSummary summary = {.answered = true};
	ListCell *cell;

	foreach(cell, partitions_flying_with(producer))
	{
		Partition *partition = lfirst(cell);

		summary.answered &= partition->unanswered == 0;
		summary.failed |= partition->flight_failed;
		summary.more_queued |= !dlist_is_empty(&partition->queue);
	}
	return summary;
}

void
review_commit_flights(const Producer *producer)
{
	ListCell *cell;

	foreach(cell, partitions_flying_with(producer))
	{
		Partition *partition = lfirst(cell);

		while (!dlist_is_empty(&partition->flight))
			note_published(entry_in_stage(dlist_head_node(&partition->flight)));
		partition->topic->suspected = false;
		stall_end(partition);
		land(partition);
	}
}

/* A denial names no topic, so each is then tried in a transaction of its own. True if an event or a topic is
 * at fault. */
bool
review_abort_flights(const Producer *producer, rd_kafka_resp_err_t cause, bool one_topic)
{
	bool explained = cause == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
	ListCell *cell;

	foreach(cell, partitions_flying_with(producer))
	{
		Partition *partition = lfirst(cell);

		partition->waiting_since = 0;
		if (cause == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
		{
			partition->topic->suspected = true;
			if (one_topic)
				entry_in_stage(dlist_head_node(&partition->flight))->answer = cause;
		}
		explained |= examine_flight(partition).fault > FAULT_OF_CLIENT;
		land(partition);
	}
	return explained;
}

/* A transaction's flights land when its round ends, unless its producer is given up first. */
static bool
flight_is_over(const Partition *partition)
{
	const Producer *producer = partition->producer;

	if (producer_is_abandoned(producer))
		return !producer->in_doubt;
	return !producer->transactional && partition->unanswered == 0;
}

static void
review(Partition *partition)
{
	if (partition->producer != nullptr && flight_is_over(partition))
		land(partition);
	stall_watch(partition);
	if (partition->producer == nullptr && dlist_is_empty(&partition->queue) && !partition->stalled)
	{
		partition->waiting_since = 0;
		partition->active = false;
		dlist_delete(&partition->node);
	}
}

void
review_partitions(void)
{
	dlist_mutable_iter each;
	int stalled = 0;

	dlist_foreach_modify(each, &topics_active_partitions)
	{
		Partition *partition = dlist_container(Partition, node, each.cur);

		review(partition);
		stalled += partition->stalled;
	}
	report_stalled_partitions(stalled);
}
