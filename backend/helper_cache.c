/* A trigger's own fn_extra lasts one statement, which is often one row. */
#include "compat.h"

#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "backend/helper_cache.h"

typedef struct TriggerPlan
{
	Oid trigger;
	void *plan;
	struct TriggerPlan *next;
} TriggerPlan;

typedef struct TablePlans
{
	Oid table;
	bool is_stale;
	MemoryContext memory;
	TriggerPlan *first;
} TablePlans;

static HTAB *tables;
static bool any_stale;
static bool all_stale;

static void
invalidate(Datum argument, Oid table)
{
	TablePlans *plans = hash_search(tables, &table, HASH_FIND, nullptr);

	if (plans != nullptr)
		plans->is_stale = true;
	all_stale |= table == InvalidOid;
	any_stale |= plans != nullptr || all_stale;
}

/* An outer trigger may still be using a plan, so its memory lasts until the transaction ends. */
static void
sweep(void)
{
	HASH_SEQ_STATUS scan;

	hash_seq_init(&scan, tables);
	TablePlans *plans;
	while ((plans = hash_seq_search(&scan)) != nullptr)
		if (all_stale || plans->is_stale)
		{
			MemoryContextSetParent(plans->memory, TopTransactionContext);
			hash_search(tables, &plans->table, HASH_REMOVE, nullptr);
		}
	any_stale = all_stale = false;
}

static TablePlans *
plans_of(Oid table)
{
	if (tables == nullptr)
	{
		HASHCTL shape = {.keysize = sizeof(Oid), .entrysize = sizeof(TablePlans)};

		tables = hash_create("outbox helpers", 16, &shape, HASH_ELEM | HASH_BLOBS);
		CacheRegisterRelcacheCallback(invalidate, 0);
	}
	if (any_stale)
		sweep();
	TablePlans *plans = hash_search(tables, &table, HASH_FIND, nullptr);
	if (plans != nullptr)
		return plans;
	MemoryContext memory = AllocSetContextCreate(CacheMemoryContext, "outbox helper", ALLOCSET_SMALL_SIZES);
	plans = hash_search(tables, &table, HASH_ENTER, nullptr);
	*plans = (TablePlans){.table = table, .memory = memory};
	return plans;
}

/* Valid until the transaction ends. */
void *
helper_cache_plan(const Helper *helper, const TriggerData *call)
{
	TablePlans *plans = plans_of(RelationGetRelid(call->tg_relation));
	TriggerPlan *entry;

	for (entry = plans->first; entry != nullptr; entry = entry->next)
		if (entry->trigger == call->tg_trigger->tgoid)
			return entry->plan;

	/* Under the caller's context until it is whole, so that an error leaks nothing. */
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "outbox helper plan", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	entry = palloc(sizeof(TriggerPlan));
	entry->trigger = call->tg_trigger->tgoid;
	entry->plan = helper->plan(helper_trigger_options(call->tg_trigger), call->tg_relation);
	entry->next = plans->first;
	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(memory, plans->memory);
	plans->first = entry;
	return entry->plan;
}
