/* The rows of outbox.topic_options, cached until the catalog is reread. */
#include "compat.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "backend/topic_options.h"
#include "format/topic_name.h"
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
	Bytes pattern;
	TopicOptions options;
} Rule;

static struct
{
	MemoryContext memory;
	uint64 catalog_version;
	List *rules; /* the least specific first */
} cache;

static StoredSchema *
required_schema(const pg_uuid_t *fingerprint)
{
	StoredSchema *schema = avro_schemas_find(fingerprint);

	if (schema == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("a topic's Avro schema is missing from outbox.avro_schemas"),
				errhint("Finish the restore, or run outbox.configure_topic() again."));
	return schema;
}

static void
read_rule(TupleTableSlot *row, void *argument)
{
	Rule *rule;

	if (row->tts_isnull[OPTIONS_ENVELOPE] && row->tts_isnull[OPTIONS_AVRO_SCHEMA])
		return;
	rule = palloc0(sizeof(Rule));
	rule->pattern = bytes_of_string(TextDatumGetCString(row->tts_values[OPTIONS_PATTERN]));
	if (!row->tts_isnull[OPTIONS_ENVELOPE])
		rule->options.envelope =
			record_envelope_named(TextDatumGetCString(row->tts_values[OPTIONS_ENVELOPE]));
	if (!row->tts_isnull[OPTIONS_AVRO_SCHEMA])
		rule->options.avro_schema = required_schema(DatumGetUUIDP(row->tts_values[OPTIONS_AVRO_SCHEMA]));
	cache.rules = lappend(cache.rules, rule);
}

static int
specificity(const Rule *rule)
{
	return topic_name_is_prefix(rule->pattern) ? rule->pattern.length : MAX_TOPIC_LENGTH + 2;
}

static int
by_specificity(const ListCell *a, const ListCell *b)
{
	return specificity(lfirst(a)) - specificity(lfirst(b));
}

static void
reread(const Catalog *catalog)
{
	uint64 version = catalog->version;
	MemoryContext caller;

	if (cache.memory == NULL)
		cache.memory =
			AllocSetContextCreate(CacheMemoryContext, "outbox topic options", ALLOCSET_SMALL_SIZES);
	cache.catalog_version = 0;
	cache.rules = NIL;
	MemoryContextReset(cache.memory);
	caller = MemoryContextSwitchTo(cache.memory);
	catalog_visit_latest(catalog_relation("topic_options"), read_rule, NULL);
	list_sort(cache.rules, by_specificity);
	MemoryContextSwitchTo(caller);
	cache.catalog_version = version;
}

/* For each option, an exact name wins, then the longest prefix. */
TopicOptions
topic_options_get(Bytes topic)
{
	const Catalog *catalog = catalog_get();
	TopicOptions options = {.envelope = ENVELOPE_UNSET};
	ListCell *cell;

	if (cache.catalog_version != catalog->version)
		reread(catalog);
	foreach(cell, cache.rules)
	{
		const Rule *rule = lfirst(cell);

		if (!topic_name_matches_one(topic, rule->pattern))
			continue;
		if (rule->options.envelope != ENVELOPE_UNSET)
			options.envelope = rule->options.envelope;
		if (rule->options.avro_schema != NULL)
			options.avro_schema = rule->options.avro_schema;
	}
	return options;
}
