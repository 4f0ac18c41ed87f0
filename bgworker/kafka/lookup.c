#include "compat.h"

#include "bgworker/kafka/lookup.h"
#include "bgworker/process/wakeup.h"

constexpr int LOOKUP_TIMEOUT_MS = 2000;

static void
ask(Lookup *lookup, rd_kafka_topic_t *topic)
{
	const struct rd_kafka_metadata *metadata;

	lookup->error = rd_kafka_metadata(lookup->client, 0, topic, &metadata, LOOKUP_TIMEOUT_MS);
	if (lookup->error != RD_KAFKA_RESP_ERR_NO_ERROR)
		return;
	if (topic != nullptr && metadata->topic_cnt == 1)
	{
		lookup->topic_error = metadata->topics[0].err;
		lookup->partition_count = metadata->topics[0].partition_cnt;
	}
	rd_kafka_metadata_destroy(metadata);
}

static void *
run(void *argument)
{
	Lookup *lookup = argument;
	rd_kafka_topic_t *topic =
		lookup->topic != nullptr ? rd_kafka_topic_new(lookup->client, lookup->topic, nullptr) : nullptr;

	ask(lookup, topic);
	if (topic != nullptr)
		rd_kafka_topic_destroy(topic);
	atomic_store(&lookup->done, true);
	wakeup_from_thread();
	return nullptr;
}

bool
lookup_start(Lookup *lookup, const char *topic)
{
	return lookup_start_on(lookup, producer_get(PRODUCER_FAST), topic);
}

/* The answer refreshes that client's own metadata too. */
bool
lookup_start_on(Lookup *lookup, Producer *producer, const char *topic)
{
	if (producer == nullptr)
		return false;
	lookup->client = producer->client;
	lookup->topic = topic;
	lookup->started_at = timer_now;
	lookup->topic_error = RD_KAFKA_RESP_ERR_NO_ERROR;
	lookup->partition_count = 0;
	atomic_store(&lookup->done, false);
	if (!wakeup_start_thread(run, lookup))
		return false;
	lookup->producer = producer;
	producer->users++;
	return true;
}

/* True once for each lookup. An answer from a retired producer may be about other brokers, and is dropped. */
bool
lookup_finish(Lookup *lookup)
{
	if (lookup->producer == nullptr || !atomic_load(&lookup->done))
		return false;
	if (lookup->producer->retired)
		lookup->error = RD_KAFKA_RESP_ERR__DESTROY;
	lookup->producer->users--;
	lookup->producer = nullptr;
	return true;
}
