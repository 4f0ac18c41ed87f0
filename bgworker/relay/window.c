#include "compat.h"

#include "common/hashfn.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "bgworker/relay/window.h"
#include "format/uuid7.h"

/* librdkafka holds a second copy of whatever flies. */
constexpr int64 LOG_BUDGET = 10 * 1024 * 1024;
constexpr int64 PARKED_BUDGET = 3 * 1024 * 1024;
constexpr Size POOL_SIZE = 12 * 1024 * 1024;
constexpr Size POOL_BLOCK_SIZE = 64 * 1024;

typedef struct Located
{
	int64 position;
	Entry *entry;
} Located;

/* Those from the log are in the order of their positions. */
static dlist_head entries[SOURCE_COUNT] = {DLIST_STATIC_INIT(entries[SOURCE_LOG]),
										   DLIST_STATIC_INIT(entries[SOURCE_LOOSE]),
										   DLIST_STATIC_INIT(entries[SOURCE_PARKED])};
static int64 charged[SOURCE_COUNT];

/* Loose and parked rows are read more than once. */
static HTAB *
by_position(void)
{
	static HTAB *table;

	if (table == nullptr)
		table = hash_create("outbox window", 256,
							&(HASHCTL){.keysize = sizeof(int64), .entrysize = sizeof(Located)},
							HASH_ELEM | HASH_BLOBS);
	return table;
}

static Bytes
copy_bytes(char **space, Bytes bytes)
{
	Bytes copy = {*space, bytes.length};

	if (bytes.data == nullptr)
		return NO_BYTES;
	memcpy(*space, bytes.data, bytes.length);
	*space += bytes.length;
	return copy;
}

/*
 * Entries mostly leave in the order in which they came, which suits a generation context. But one
 * straggler keeps a whole block of that, so the pool has a limit.
 */
static Entry *
allocate(Size size)
{
	static MemoryContext pool;

	if (pool == nullptr)
		pool =
			GenerationContextCreate(TopMemoryContext, "outbox window", 0, POOL_BLOCK_SIZE, POOL_BLOCK_SIZE);
	bool pooled = MemoryContextMemAllocated(pool, false) + size < POOL_SIZE;
	Entry *entry = pooled ? MemoryContextAlloc(pool, size) : malloc(size);
	if (entry == nullptr)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	*entry = (Entry){.charge = (int32) size, .is_pooled = pooled};
	return entry;
}

static Entry *
copy_record(const Record *record)
{
	Size fixed = sizeof(Entry) + record->header_count * sizeof(Header);
	Entry *entry = allocate(fixed + record->size);
	char *space = (char *) entry + fixed;

	Assert(record->prefix.data == nullptr || record->value.data != nullptr);
	entry->size = (int32) record->size;
	entry->header_count = record->header_count;
	entry->key = copy_bytes(&space, record->key);
	copy_bytes(&space, record->prefix);
	entry->value = copy_bytes(&space, record->value);
	if (record->prefix.data != nullptr)
		entry->value =
			(Bytes){entry->value.data - record->prefix.length, entry->value.length + record->prefix.length};
	for (int i = 0; i < record->header_count; i++)
	{
		entry->headers[i].name = copy_bytes(&space, record->headers[i].name);
		entry->headers[i].value = copy_bytes(&space, record->headers[i].value);
	}
	return entry;
}

/* Two lanes with the same hash wait for each other, which is safe. */
static uint64
lane_of(const Entry *entry, EventRow row)
{
	if (entry->segment == SEGMENT_PARKED)
		return row.nulls[COLUMN_LANE] ? NO_LANE : (uint64) event_row_int64(row, COLUMN_LANE);
	uint64 lane;
	if (entry->named_partition != ANY_PARTITION)
		lane = hash_bytes_uint32_extended(entry->named_partition, ~entry->topic->hash);
	else if (entry->key.data != nullptr)
		lane = hash_bytes_extended((const unsigned char *) entry->key.data, entry->key.length,
								   entry->topic->hash);
	else
		return NO_LANE;
	return lane == NO_LANE ? 1 : lane;
}

Entry *
window_add(EventRow row, XLogRecPtr fence)
{
	Topic *topic = topics_get(event_row_bytes(row, COLUMN_TOPIC));
	SchemaId *schema_id = row.nulls[COLUMN_AVRO_SCHEMA]
							  ? nullptr
							  : schema_ids_get(topic, DatumGetUUIDP(row.values[COLUMN_AVRO_SCHEMA]));
	Record record;

	event_row_record(row, &record);
	Entry *entry = copy_record(&record);
	entry->topic = topic;
	entry->schema_id = schema_id;
	entry->fence = fence;
	entry->position = event_row_int64(row, COLUMN_POSITION);
	entry->segment = DatumGetInt16(row.values[COLUMN_SEGMENT]);
	entry->revision = event_row_int32(row, COLUMN_REVISION, 0);
	entry->named_partition = event_row_int32(row, COLUMN_PARTITION, ANY_PARTITION);
	entry->timestamp = uuid7_unix_milliseconds(DatumGetTimestampTz(row.values[COLUMN_CREATED_AT]));
	entry->was_refused = !row.nulls[COLUMN_LAST_ERROR];
	entry->is_scout = !row.nulls[COLUMN_HOLDS_TOPIC] && DatumGetBool(row.values[COLUMN_HOLDS_TOPIC]);
	entry->lane = lane_of(entry, row);

	if (entry_source(entry) != SOURCE_LOG)
		((Located *) hash_search(by_position(), &entry->position, HASH_ENTER, nullptr))->entry = entry;
	dlist_push_tail(&entries[entry_source(entry)], &entry->in_window);
	charged[entry_source(entry)] += entry->charge;
	return entry;
}

/* An entry that only awaits its transaction's commit makes room for the next round. */
void
window_exempt(Entry *entry, bool exempt)
{
	if (entry->is_exempt != exempt)
		charged[entry_source(entry)] += exempt ? -entry->charge : entry->charge;
	entry->is_exempt = exempt;
}

void
window_remove(Entry *entry)
{
	if (entry->stage != STAGE_NEW)
		dlist_delete(&entry->in_stage);
	dlist_delete(&entry->in_window);
	if (entry_source(entry) != SOURCE_LOG)
		hash_search(by_position(), &entry->position, HASH_REMOVE, nullptr);
	window_exempt(entry, true);
	if (entry->error != nullptr)
		pfree(entry->error);
	if (entry->is_pooled)
		pfree(entry);
	else
		free(entry);
}

/* Finds only loose and parked entries. */
Entry *
window_find(int64 position)
{
	Located *located = hash_search(by_position(), &position, HASH_FIND, nullptr);

	return located != nullptr ? located->entry : nullptr;
}

/* A copy, in the current memory context. */
List *
window_entries(void)
{
	List *list = NIL;
	dlist_iter each;

	for (int source = 0; source < SOURCE_COUNT; source++)
		dlist_foreach(each, &entries[source])
			list = lappend(list, dlist_container(Entry, in_window, each.cur));
	return list;
}

bool
window_is_empty(void)
{
	return dlist_is_empty(&entries[SOURCE_LOG]) && dlist_is_empty(&entries[SOURCE_LOOSE]) &&
		   dlist_is_empty(&entries[SOURCE_PARKED]);
}

/* Once full, it waits for room that is worth a step. */
static bool
has_room(int64 used, int64 budget, bool *full)
{
	*full = used >= (*full ? budget - budget / 16 : budget);
	return !*full;
}

/* Parked events have a budget of their own, so that neither kind starves the other. */
bool
window_has_room(Source source)
{
	static bool parked_full;
	static bool log_full;

	if (source == SOURCE_PARKED)
		return has_room(charged[SOURCE_PARKED], PARKED_BUDGET, &parked_full);
	return has_room(charged[SOURCE_LOG] + charged[SOURCE_LOOSE], LOG_BUDGET, &log_full);
}

/* A position, or PG_INT64_MAX. */
int64
window_oldest_from_log(void)
{
	if (dlist_is_empty(&entries[SOURCE_LOG]))
		return PG_INT64_MAX;
	return dlist_head_element(Entry, in_window, &entries[SOURCE_LOG])->position;
}
