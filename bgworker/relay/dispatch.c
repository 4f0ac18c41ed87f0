/*
 * A group has at most one event of each lane and flies alone, which is always safe. Pipelining is
 * safe only on the fast producer, and only where the broker has its sequence numbers: the broker
 * then refuses whatever follows a refused batch, and the producer never recovers from that. A Kafka
 * transaction needs neither rule, since a refusal aborts all of it.
 */
#include "compat.h"

#include "bgworker/exactly_once/round.h"
#include "bgworker/relay/dispatch.h"
#include "bgworker/relay/fence.h"
#include "bgworker/relay/metadata.h"
#include "bgworker/relay/priming.h"
#include "bgworker/relay/review.h"

/* Well within the time for which brokers remember a producer. */
constexpr int WARM_FOR_MS = 60000;

static XLogRecPtr confirmed;

static rd_kafka_resp_err_t
produce(Producer *producer, Entry *entry)
{
	Topic *topic = entry->topic;
	rd_kafka_topic_t *handle = producer_topic(producer, topic->name, &topic->handles[producer->role]);

	if (handle == nullptr)
		return RD_KAFKA_RESP_ERR__FATAL;
	rd_kafka_headers_t *headers = rd_kafka_headers_new(entry->header_count);
	for (int i = 0; i < entry->header_count; i++)
	{
		const Header *header = &entry->headers[i];

		rd_kafka_header_add(headers, header->name.data, header->name.length, header->value.data,
							header->value.length);
	}
	rd_kafka_resp_err_t error = rd_kafka_producev(
		producer->client, RD_KAFKA_V_RKT(handle), RD_KAFKA_V_PARTITION(entry->partition->id),
		RD_KAFKA_V_KEY(entry->key.data, entry->key.length),
		RD_KAFKA_V_VALUE((void *) entry->value.data, entry->value.length),
		RD_KAFKA_V_TIMESTAMP(entry->timestamp), RD_KAFKA_V_HEADERS(headers),
		RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_OPAQUE(entry), RD_KAFKA_V_END);
	if (error != RD_KAFKA_RESP_ERR_NO_ERROR)
		rd_kafka_headers_destroy(headers);
	return error;
}

static void
send_entry(Partition *partition, Producer *producer, Entry *entry)
{
	if (partition->producer == nullptr)
		producer->flights++;
	partition->producer = producer;
	if (partition->waiting_since == 0)
		partition->waiting_since = timer_now;
	producer->sent_bytes += entry->charge;
	producer_expect_answer(producer);
	partition->unanswered++;
	partition->flight_bytes += dispatch_weight(entry);
	entry->answer = RD_KAFKA_RESP_ERR_NO_ERROR;
	entry_move(entry, STAGE_FLYING, &partition->flight);

	rd_kafka_resp_err_t error = produce(producer, entry);
	if (error != RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		review_note_answer(entry, error);
		timer_run_again();
	}
}

static int64
batch_limit(const Topic *topic)
{
	return timer_now < topic->batch_limit_until ? topic->batch_limit : PG_INT64_MAX;
}

static bool
needs_care(const Entry *entry)
{
	return entry->was_refused || entry->topic->suspected || entry->partition->stalled ||
		   timer_now < entry->partition->careful_until || dispatch_weight(entry) > batch_limit(entry->topic);
}

static ProducerRole
role_for(const Entry *entry)
{
	if (entry->partition->stalled)
		return PRODUCER_PROBE;
	return needs_care(entry) ? PRODUCER_CAREFUL : PRODUCER_FAST;
}

/* The head of the queue, if it may join the present flight. */
static Entry *
next_to_send(Partition *partition)
{
	if (dlist_is_empty(&partition->queue) || partition->flight_failed)
		return nullptr;
	Entry *entry = entry_in_stage(dlist_head_node(&partition->queue));
	if (entry->fence > confirmed)
		return nullptr;
	if (partition->producer != nullptr &&
		partition->flight_bytes + dispatch_weight(entry) > batch_limit(entry->topic))
		return nullptr;
	return entry;
}

static bool
lane_is_among(uint64 lane, const uint64 *lanes, int count)
{
	for (int i = 0; i < count && lane != NO_LANE; i++)
		if (lanes[i] == lane)
			return true;
	return false;
}

static void
send_group(Partition *partition, Producer *producer)
{
	int limit = partition->group_limit > 0 ? partition->group_limit : LARGEST_GROUP;
	uint64 lanes[LARGEST_GROUP];
	Entry *entry;

	for (int count = 0; count < limit && (entry = next_to_send(partition)) != nullptr; count++)
	{
		if ((!producer->transactional && lane_is_among(entry->lane, lanes, count)) ||
			(producer->role == PRODUCER_FAST && needs_care(entry)))
			break;
		lanes[count] = entry->lane;
		send_entry(partition, producer, entry);
	}
}

static bool
may_pipeline(const Partition *partition, const Producer *producer)
{
	if (producer->role != PRODUCER_FAST || producer->retired)
		return false;
	if (producer->transactional)
		return !producer->closed;
	return partition->acknowledged_by == producer->serial &&
		   timer_now < partition->acknowledged_at + WARM_FOR_MS;
}

static void
serve(Partition *partition)
{
	Entry *entry = next_to_send(partition);
	Producer *producer = partition->producer;

	if (entry == nullptr)
		return;
	if (partition->topic->partition_count == 0)
	{
		metadata_want(partition->topic);
		return;
	}
	if (producer == nullptr)
		producer = round_producer(role_for(entry), partition);
	if (producer == nullptr)
		return;

	if (may_pipeline(partition, producer))
		for (; entry != nullptr && !needs_care(entry); entry = next_to_send(partition))
			send_entry(partition, producer, entry);
	else if (partition->producer == nullptr)
		send_group(partition, producer);
}

/* Delivery reports must have been read just before. */
void
dispatch_queues(void)
{
	confirmed = fence_advance();
	dlist_iter each;
	dlist_foreach(each, &topics_active_partitions)
	{
		serve(dlist_container(Partition, node, each.cur));
		priming_watch(dlist_container(Partition, node, each.cur));
	}
}
