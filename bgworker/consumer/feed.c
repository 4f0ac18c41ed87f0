#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "bgworker/consumer/feed.h"
#include "bgworker/consumer/mirror.h"
#include "bgworker/kafka/health.h"
#include "bgworker/kafka/lookup.h"
#include "bgworker/process/report.h"
#include "bgworker/process/wakeup.h"
#include "store/sql.h"

constexpr int MOST_BYTES = 8 * 1024 * 1024;
constexpr int SURVEY_SPACING_MS = 2000;
constexpr int REOPEN_DELAY_MS = 1000;
constexpr int64 UNIX_EPOCH_MS = (int64) (UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE) * SECS_PER_DAY * 1000;

typedef struct FeedTopic
{
	const char *name;
	int assigned; /* partitions */
} FeedTopic;

struct Feed
{
	char *group;
	FeedTopic *topics;
	int topic_count;
	Places places;
	bool loaded;

	Producer *reader; /* NULL while there is none */
	rd_kafka_queue_t *queue;
	Millis reopen_at;
	bool has_spoken;

	Lookup lookup;
	int surveyed; /* topics, in this round of lookups */
	Millis survey_at;

	Mirror mirror;

	MemoryContext arrival_memory;
	List *arrivals;
};

static const char *const properties[][2] = {
	{"auto.offset.reset", "error"},
	{"enable.auto.offset.store", "false"},
	{"enable.partition.eof", "true"},
	{"allow.auto.create.topics", "false"},
	/* Other requests queue behind a fetch that waits. */
	{"fetch.wait.max.ms", "100"},
	/* Before 2.2 a full queue stops fetching for a second, so it has to last that long. */
	{"queued.min.messages", "200000"},
	{"queued.max.messages.kbytes", "49152"},
	{"fetch.queue.backoff.ms", "10"},
	{"message.max.bytes", "1000000"},
	{"fetch.max.bytes", "8388608"},
};

Feed *
feed_create(const char *subscription, const char *group, ArrayType *topics)
{
	Feed *feed = palloc0(sizeof(Feed));

	feed->group = pstrdup(group);
	report_make_printable(feed->group);
	feed->places = (Places){CurrentMemoryContext, subscription};
	feed->arrival_memory =
		AllocSetContextCreate(CurrentMemoryContext, "outbox arrivals", ALLOCSET_DEFAULT_SIZES);
	Datum *names;
	deconstruct_array(topics, TEXTOID, -1, false, TYPALIGN_INT, &names, nullptr, &feed->topic_count);
	feed->topics = palloc0(feed->topic_count * sizeof(FeedTopic));
	for (int i = 0; i < feed->topic_count; i++)
		feed->topics[i].name = TextDatumGetCString(names[i]);
	return feed;
}

/* Once: whoever else changes them also changes the subscription, which then gets a new feed. */
void
feed_load_offsets(Feed *feed)
{
	if (!feed->loaded)
		places_load(&feed->places);
	feed->loaded = true;
}

Places *
feed_places(Feed *feed)
{
	return &feed->places;
}

/* Whether Kafka has given it a record, an end or an error yet. */
bool
feed_has_spoken(const Feed *feed)
{
	return feed->has_spoken;
}

static void
open_reader(Feed *feed)
{
	feed->reopen_at = timer_now + REOPEN_DELAY_MS;
	feed->reader = producer_create_reader(feed->group, properties, lengthof(properties));
	if (feed->reader == nullptr)
		return;
	feed->reader->users++;
	feed->queue = rd_kafka_queue_get_consumer(feed->reader->client);
	rd_kafka_queue_io_event_enable(feed->queue, wakeup_descriptor(), "", 1);
	for (int i = 0; i < feed->topic_count; i++)
		feed->topics[i].assigned = 0;
	feed->surveyed = 0;
	feed->survey_at = 0;
	feed->mirror = (Mirror){};
}

bool
feed_close(Feed *feed)
{
	if (feed->reader != nullptr)
	{
		rd_kafka_queue_io_event_enable(feed->queue, -1, nullptr, 0);
		rd_kafka_queue_destroy(feed->queue);
		producer_retire(feed->reader);
		feed->reader->users--;
		feed->reader = nullptr;
	}
	lookup_finish(&feed->lookup);
	return feed->lookup.producer == nullptr;
}

/* Returns NULL or the error, which lasts as long as the current memory context. */
static const char *
assign(Feed *feed, FeedTopic *topic, int partition_count)
{
	rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(partition_count);

	for (int partition = topic->assigned; partition < partition_count; partition++)
	{
		int64 read = places_get(&feed->places, topic->name, partition)->read;

		rd_kafka_topic_partition_list_add(list, topic->name, partition)->offset =
			read != UNKNOWN_OFFSET ? read : RD_KAFKA_OFFSET_BEGINNING;
	}
	rd_kafka_error_t *error = rd_kafka_incremental_assign(feed->reader->client, list);
	rd_kafka_topic_partition_list_destroy(list);
	if (error == nullptr)
	{
		topic->assigned = partition_count;
		return nullptr;
	}
	const char *problem = pstrdup(rd_kafka_error_string(error));
	rd_kafka_error_destroy(error);
	return problem;
}

static void
judge_lookup(Feed *feed, FeedTopic *topic)
{
	const Lookup *lookup = &feed->lookup;
	const char *problem = nullptr;

	if (lookup->error != RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		health_doubt();
		return;
	}
	if (lookup->topic_error != RD_KAFKA_RESP_ERR_NO_ERROR)
		problem = rd_kafka_err2str(lookup->topic_error);
	else if (lookup->partition_count > topic->assigned)
		problem = assign(feed, topic, lookup->partition_count);
	places_note_error(&feed->places, places_get(&feed->places, topic->name, WHOLE_TOPIC),
					  problem ? problem : "");
}

/* Asks for each topic in turn, to find new partitions and topics that are missing or denied. */
static void
survey(Feed *feed)
{
	if (lookup_finish(&feed->lookup))
	{
		judge_lookup(feed, &feed->topics[feed->surveyed]);
		feed->surveyed = (feed->surveyed + 1) % feed->topic_count;
		if (feed->surveyed == 0)
			feed->survey_at = timer_now + SURVEY_SPACING_MS;
	}
	if (feed->lookup.producer == nullptr && timer_due(feed->survey_at))
		lookup_start_on(&feed->lookup, feed->reader, feed->topics[feed->surveyed].name);
}

static Bytes
copy_bytes(const void *data, size_t length)
{
	return bytes_copy((Bytes){data, data != nullptr ? bytes_needed(length, 1, 0) : 0});
}

static void
copy_headers(const rd_kafka_message_t *message, Record *record)
{
	rd_kafka_headers_t *headers;

	if (rd_kafka_message_headers(message, &headers) != RD_KAFKA_RESP_ERR_NO_ERROR)
		return;
	record->headers = palloc(bytes_needed(rd_kafka_header_cnt(headers), sizeof(Header), 0));
	const char *name;
	const void *value;
	size_t length;
	while (rd_kafka_header_get_all(headers, record->header_count, &name, &value, &length) ==
		   RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		record->headers[record->header_count++] =
			(Header){copy_bytes(name, strlen(name)), copy_bytes(value, length)};
		record->size += (int64) (sizeof(Header) + strlen(name) + length);
	}
}

static NullableDatum
time_of(const rd_kafka_message_t *message)
{
	int64 time = rd_kafka_message_timestamp(message, nullptr);

	if (time < 0 || time + UNIX_EPOCH_MS >= END_TIMESTAMP / 1000)
		return SQL_NULL;
	return SQL_ARGUMENT(TimestampTzGetDatum((time + UNIX_EPOCH_MS) * 1000));
}

/* Returns its size. */
static int64
add_arrival(Feed *feed, const Place *place, const rd_kafka_message_t *message)
{
	MemoryContext caller = MemoryContextSwitchTo(feed->arrival_memory);
	Arrival *arrival = palloc(sizeof(Arrival));

	*arrival = (Arrival){place->topic, place->partition, message->offset, time_of(message)};
	arrival->record.key = copy_bytes(message->key, message->key_len);
	arrival->record.value = copy_bytes(message->payload, message->len);
	arrival->record.size = (int64) (message->key_len + message->len);
	copy_headers(message, &arrival->record);
	feed->arrivals = lappend(feed->arrivals, arrival);
	MemoryContextSwitchTo(caller);
	return arrival->record.size;
}

static const char *
describe_error(const Place *place, const rd_kafka_message_t *message)
{
	if (message->err != RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET)
		return rd_kafka_message_errstr(message);
	return psprintf("Kafka no longer has offset " INT64_FORMAT "; choose another with outbox.seek()",
					place->read);
}

/* Returns the bytes that it adds to the arrivals. */
static int64
take(Feed *feed, const rd_kafka_message_t *message)
{
	bool is_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;

	/* The survey reports on whole topics, and the group is only a mirror. */
	if (message->rkt == nullptr || message->partition < 0)
		return 0;
	feed->has_spoken = true;
	Place *place = places_get(&feed->places, rd_kafka_topic_name(message->rkt), message->partition);
	if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR && !is_end)
	{
		places_note_error(&feed->places, place, describe_error(place, message));
		return 0;
	}
	places_note_error(&feed->places, place, "");
	place->read = Max(place->read, message->offset + !is_end);
	return is_end ? 0 : add_arrival(feed, place, message);
}

static void
fill(Feed *feed)
{
	rd_kafka_message_t *message;
	int64 bytes = 0;

	while (list_length(feed->arrivals) < FEED_MOST_ARRIVALS && bytes < MOST_BYTES &&
		   (message = rd_kafka_consume_queue(feed->queue, 0)) != nullptr)
	{
		bytes += take(feed, message);
		rd_kafka_message_destroy(message);
	}
}

static void
note_progress(Feed *feed)
{
	ListCell *cell;

	foreach(cell, feed->places.all)
	{
		Place *place = lfirst(cell);
		int64_t high = UNKNOWN_OFFSET;

		if (place->partition == WHOLE_TOPIC)
			continue;
		/* Transactions leave offsets that no record has. */
		if (feed->arrivals == NIL)
			places_advance(place, place->read);
		int64_t low;
		rd_kafka_get_watermark_offsets(feed->reader->client, place->topic, place->partition, &low, &high);
		if (high >= 0)
			places_note_end(place, high);
	}
}

List *
feed_poll(Feed *feed)
{
	if (feed->reader != nullptr && feed->reader->retired)
		feed_close(feed);
	if (feed->reader == nullptr && feed_close(feed) && timer_due(feed->reopen_at))
		open_reader(feed);
	if (feed->reader == nullptr)
		return feed->arrivals;
	survey(feed);
	if (feed->arrivals == NIL)
		fill(feed);
	note_progress(feed);
	mirror_update(&feed->mirror, feed->reader, &feed->places);
	return feed->arrivals;
}

void
feed_release(Feed *feed, int count)
{
	feed->arrivals = list_delete_first_n(feed->arrivals, count);
	if (feed->arrivals == NIL)
		MemoryContextReset(feed->arrival_memory);
}
