#include "compat.h"

#include "utils/memutils.h"

#include "bgworker/consumer/writer_schemas.h"
#include "bgworker/process/timer.h"
#include "bgworker/registry/client_registry.h"
#include "bgworker/registry/registry.h"
#include "format/avro.h"
#include "store/settings.h"

constexpr int MOST_BYTES = 32 * 1024 * 1024;
constexpr int MOST_SCHEMAS = 1000;
constexpr int RETRY_DELAY_MS = 500;

typedef struct WriterSchema
{
	int32 id;
	Bytes text;
	AvroSchema *parsed;	 /* at its first use, where an error is the message's */
	const char *refusal; /* serves one cycle, so that each retry asks again */
	bool used;
} WriterSchema;

static MemoryContext memory;
static List *schemas;
static RegistryRequest request;
static Millis ask_at;
static char problem[sizeof(request.problem)];

static bool
has_registry(void)
{
	return client_registry_urls(settings.schema_registry_url)[0] != '\0';
}

static WriterSchema *
find(int32 id)
{
	ListCell *cell;

	foreach(cell, schemas)
		if (((WriterSchema *) lfirst(cell))->id == id)
			return lfirst(cell);
	return nullptr;
}

static void
decode(WriterSchema *schema, Message *message)
{
	Bytes value = {message->value.data + SCHEMA_PREFIX_LENGTH, message->value.length - SCHEMA_PREFIX_LENGTH};
	const char *defect = schema->refusal;

	schema->used = true;
	if (defect == nullptr && schema->parsed == nullptr)
		schema->parsed = avro_schema_parse(schema->text, memory);
	if (defect == nullptr)
		message->payload = avro_decode(schema->parsed, value, &defect);
	if (message->payload == nullptr)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("could not read the value with Avro schema %d: %s", schema->id, defect));
}

bool
writer_schemas_decode(Message *message)
{
	int32 id = message_schema_id(message->value);

	if (id < 0 || !has_registry())
		return true;
	WriterSchema *schema = find(id);
	if (schema != nullptr)
		decode(schema, message);
	else if (request.call == nullptr && timer_due(ask_at))
		registry_start_schema(&request, settings.schema_registry_url, id);
	return schema != nullptr;
}

const char *
writer_schemas_problem(void)
{
	return problem;
}

void
writer_schemas_forget(void)
{
	if (memory != nullptr)
		MemoryContextReset(memory);
	schemas = NIL;
}

static void
keep_answer(void)
{
	if (memory == nullptr)
		memory = AllocSetContextCreate(TopMemoryContext, "outbox writer schemas", ALLOCSET_DEFAULT_SIZES);
	if (list_length(schemas) >= MOST_SCHEMAS || MemoryContextMemAllocated(memory, true) > (Size) MOST_BYTES)
		writer_schemas_forget();
	MemoryContext caller = MemoryContextSwitchTo(memory);
	WriterSchema *schema = palloc0(sizeof(WriterSchema));
	schema->id = request.id;
	if (request.outcome == REGISTRY_OK)
		schema->text = bytes_copy(request.schema);
	else
		schema->refusal = pstrdup(request.problem);
	schemas = lappend(schemas, schema);
	MemoryContextSwitchTo(caller);
}

bool
writer_schemas_tend(void)
{
	ListCell *cell;

	foreach(cell, schemas)
		if (((WriterSchema *) lfirst(cell))->refusal != nullptr && ((WriterSchema *) lfirst(cell))->used)
			schemas = foreach_delete_current(schemas, cell);
	if (!registry_finish(&request))
		return false;
	strlcpy(problem, request.outcome == REGISTRY_UNAVAILABLE ? request.problem : "", sizeof(problem));
	if (request.outcome == REGISTRY_UNAVAILABLE)
		ask_at = timer_now + RETRY_DELAY_MS;
	else
		keep_answer();
	return true;
}
