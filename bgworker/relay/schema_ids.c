#include "compat.h"

#include "utils/memutils.h"

#include "bgworker/registry/registry.h"
#include "bgworker/relay/routing.h"
#include "bgworker/relay/schema_ids.h"
#include "store/settings.h"

constexpr int CONCURRENT_REQUESTS = 4;
/* Long enough to spare the registry a request for each event of a backlog. */
constexpr int REFUSAL_LASTS_MS = 500;

typedef struct Inquiry
{
	RegistryRequest request;
	SchemaId *schema_id; /* NULL while free */
	bool outdated;		 /* the settings have been reloaded since it began */
} Inquiry;

static Inquiry inquiries[CONCURRENT_REQUESTS];
static dlist_head wanted = DLIST_STATIC_INIT(wanted);

/* Needs a transaction. The result lasts as long as the topic. */
SchemaId *
schema_ids_get(Topic *topic, const pg_uuid_t *fingerprint)
{
	SchemaId *found = nullptr;
	ListCell *cell;

	foreach(cell, topic->schema_ids)
		if (memcmp(&((SchemaId *) lfirst(cell))->fingerprint, fingerprint, sizeof(pg_uuid_t)) == 0)
			found = lfirst(cell);
	if (found == nullptr)
	{
		MemoryContext caller = MemoryContextSwitchTo(topics_memory());

		found = palloc(sizeof(SchemaId));
		*found = (SchemaId){.topic = topic, .fingerprint = *fingerprint};
		topic->schema_ids = lappend(topic->schema_ids, found);
		MemoryContextSwitchTo(caller);
	}
	if (found->schema == nullptr)
		found->schema = avro_schemas_find(fingerprint);
	return found;
}

void
schema_ids_want(SchemaId *schema_id)
{
	if (!schema_id->asked)
		dlist_push_tail(&wanted, &schema_id->node);
	schema_id->asked = true;
	timer_run_again();
}

static void
note_answer(SchemaId *schema_id, int32 id, const char *refusal)
{
	if (schema_id->refusal != nullptr)
		pfree(schema_id->refusal);
	schema_id->refusal = refusal != nullptr ? MemoryContextStrdup(topics_memory(), refusal) : nullptr;
	schema_id->id = id;
	schema_id->valid_until = refusal != nullptr ? timer_now + REFUSAL_LASTS_MS : NEVER;
	schema_id->asked = false;
	routing_release_waiting(schema_id->topic);
}

static void
finish(Inquiry *inquiry)
{
	SchemaId *schema_id = inquiry->schema_id;
	const RegistryRequest *answer = &inquiry->request;

	inquiry->schema_id = nullptr;
	schema_id->asked = false;
	if (inquiry->outdated)
		schema_ids_want(schema_id);
	else if (answer->outcome == REGISTRY_UNAVAILABLE)
		routing_hold_topic(schema_id->topic, answer->problem, HOLD_FREE_OF_CHARGE);
	else
		note_answer(schema_id, answer->id, answer->outcome == REGISTRY_REFUSED ? answer->problem : nullptr);
}

static void
start(Inquiry *inquiry, SchemaId *schema_id)
{
	if (schema_id->schema == nullptr)
	{
		note_answer(schema_id, 0, "its Avro schema is missing from outbox.avro_schemas");
		return;
	}
	inquiry->schema_id = schema_id;
	inquiry->outdated = false;
	registry_start_id(&inquiry->request, settings.schema_registry_url,
					  psprintf("%s-value", schema_id->topic->name), schema_id->schema->text);
}

void
schema_ids_tend(void)
{
	for (Inquiry *inquiry = inquiries; inquiry < inquiries + CONCURRENT_REQUESTS; inquiry++)
	{
		if (inquiry->schema_id != nullptr && registry_finish(&inquiry->request))
			finish(inquiry);
		if (inquiry->schema_id == nullptr && !dlist_is_empty(&wanted))
			start(inquiry, dlist_container(SchemaId, node, dlist_pop_head_node(&wanted)));
	}
}

bool
schema_ids_is_idle(void)
{
	for (int i = 0; i < CONCURRENT_REQUESTS; i++)
		if (inquiries[i].schema_id != nullptr)
			return false;
	return dlist_is_empty(&wanted);
}

/* For new settings, which name another registry. */
void
schema_ids_forget(void)
{
	for (int i = 0; i < CONCURRENT_REQUESTS; i++)
		inquiries[i].outdated = true;
	ListCell *topic;
	ListCell *cell;
	foreach(topic, topics_all())
		foreach(cell, ((Topic *) lfirst(topic))->schema_ids)
			((SchemaId *) lfirst(cell))->valid_until = 0;
}
