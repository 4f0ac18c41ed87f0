/* Nothing is checked here: a vendor's file with its registry part left blank must still work for Kafka. */
#include "compat.h"

#include "utils/memutils.h"

#include "bgworker/registry/client_registry.h"
#include "format/properties.h"

constexpr char LOGIN_PREFIX[] = "basic.auth.";

static MemoryContext context;
static List *current;

static const char *
short_name(const char *name)
{
	if (strncmp(name, REGISTRY_PREFIX, strlen(REGISTRY_PREFIX)) == 0)
		return name + strlen(REGISTRY_PREFIX);
	return strncmp(name, LOGIN_PREFIX, strlen(LOGIN_PREFIX)) == 0 ? name : nullptr;
}

void
client_registry_adopt(const List *properties)
{
	if (context == nullptr)
		context = AllocSetContextCreate(TopMemoryContext, "outbox registry properties", ALLOCSET_SMALL_SIZES);
	current = NIL;
	MemoryContextReset(context);
	MemoryContext caller = MemoryContextSwitchTo(context);
	ListCell *cell;
	foreach(cell, properties)
	{
		const Property *property = lfirst(cell);
		const char *name = short_name(property->name);

		if (name == nullptr)
			continue;
		Property *copy = palloc(sizeof(Property));
		*copy = (Property){.name = pstrdup(name), .value = pstrdup(property->value)};
		current = lappend(current, copy);
	}
	MemoryContextSwitchTo(caller);
}

const char *
client_registry_get(const char *name)
{
	const Property *property = properties_find(current, name);

	return property != nullptr && property->value[0] != '\0' ? property->value : nullptr;
}

const char *
client_registry_urls(const char *setting)
{
	return setting[0] != '\0' || client_registry_get("url") == nullptr ? setting : client_registry_get("url");
}
