/* The rows of outbox.topic_options, cached until the catalog is reread. */
#include "compat.h"

#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "backend/topic_options.h"
#include "format/topic_rules.h"
#include "store/catalog.h"

typedef enum OptionsColumn
{
	OPTIONS_PATTERN,
	OPTIONS_ENVELOPE,
	OPTIONS_ON_FAILURE,
	OPTIONS_MAX_ATTEMPTS,
	OPTIONS_AVRO_SCHEMA
} OptionsColumn;

typedef struct Rule
{
	TopicRule topics;
	Envelope envelope;
	pg_uuid_t *fingerprint; /* of an Avro schema, or NULL */
} Rule;

static struct
{
	MemoryContext memory;
	uint64 catalog_version;
	List *rules;
} cache;

static StoredSchema *
required_schema(const pg_uuid_t *fingerprint)
{
	StoredSchema *schema = avro_schemas_find(fingerprint);

	if (schema == nullptr)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("a topic's Avro schema is missing from outbox.avro_schemas"),
				errhint("Finish the restore, or run outbox.configure_topic() again."));
	return schema;
}

static void
read_rule(TupleTableSlot *row, void *argument)
{
	if (row->tts_isnull[OPTIONS_ENVELOPE] && row->tts_isnull[OPTIONS_AVRO_SCHEMA])
		return;
	Rule *rule = palloc0(sizeof(Rule));
	rule->topics.pattern = bytes_of_string(TextDatumGetCString(row->tts_values[OPTIONS_PATTERN]));
	if (!row->tts_isnull[OPTIONS_ENVELOPE])
		rule->envelope = record_envelope_named(TextDatumGetCString(row->tts_values[OPTIONS_ENVELOPE]));
	if (!row->tts_isnull[OPTIONS_AVRO_SCHEMA])
		rule->fingerprint = DatumGetUUIDP(datumCopy(row->tts_values[OPTIONS_AVRO_SCHEMA], false, UUID_LEN));
	cache.rules = lappend(cache.rules, rule);
}

static void
reread(const Catalog *catalog)
{
	uint64 version = catalog->version;

	if (cache.memory == nullptr)
		cache.memory =
			AllocSetContextCreate(CacheMemoryContext, "outbox topic options", ALLOCSET_SMALL_SIZES);
	cache.catalog_version = 0;
	cache.rules = NIL;
	MemoryContextReset(cache.memory);
	MemoryContext caller = MemoryContextSwitchTo(cache.memory);
	catalog_visit_latest(catalog_relation("topic_options"), read_rule, nullptr);
	topic_rules_arrange(cache.rules);
	MemoryContextSwitchTo(caller);
	cache.catalog_version = version;
}

/* For each option, an exact name wins, then the longest prefix. */
TopicOptions
topic_options_get(Bytes topic)
{
	const Catalog *catalog = catalog_get();
	TopicOptions options = {.envelope = ENVELOPE_UNSET};

	if (cache.catalog_version != catalog->version)
		reread(catalog);
	for (const TopicRule *found = topic_rules_narrowest(cache.rules, topic); found != nullptr;
		 found = found->wider)
	{
		const Rule *rule = (const Rule *) found;

		if (options.envelope == ENVELOPE_UNSET)
			options.envelope = rule->envelope;
		if (options.avro_schema == nullptr && rule->fingerprint != nullptr)
			options.avro_schema = required_schema(rule->fingerprint);
	}
	return options;
}
