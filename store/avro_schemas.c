#include "compat.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "store/avro_schemas.h"
#include "store/catalog.h"

static HTAB *cache;

static void
keep_if_wanted(TupleTableSlot *row, void *wanted)
{
	if (memcmp(DatumGetUUIDP(row->tts_values[0]), wanted, sizeof(pg_uuid_t)) != 0)
		return;
	Bytes text = bytes_to_utf8(bytes_of_varlena(row->tts_values[1]));
	char *copy = memcpy(MemoryContextAlloc(CacheMemoryContext, text.length), text.data, text.length);
	StoredSchema *schema = hash_search(cache, wanted, HASH_ENTER, nullptr);
	schema->text = (Bytes){copy, text.length};
	schema->parsed = nullptr;
}

StoredSchema *
avro_schemas_find(const pg_uuid_t *fingerprint)
{
	if (cache == nullptr)
		cache = hash_create("outbox Avro schemas", 16,
							&(HASHCTL){.keysize = sizeof(pg_uuid_t), .entrysize = sizeof(StoredSchema)},
							HASH_ELEM | HASH_BLOBS);
	StoredSchema *schema = hash_search(cache, fingerprint, HASH_FIND, nullptr);
	if (schema != nullptr)
		return schema;
	catalog_visit_latest(catalog_relation("avro_schemas"), keep_if_wanted, (void *) fingerprint);
	return hash_search(cache, fingerprint, HASH_FIND, nullptr);
}

/* Parsed at first use, since the relay needs only the text. */
const AvroSchema *
avro_schemas_parsed(StoredSchema *schema)
{
	if (schema->parsed == nullptr)
		schema->parsed = avro_schema_parse(schema->text, CacheMemoryContext);
	return schema->parsed;
}
