#include "compat.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "bgworker/consumer/subscription.h"
#include "store/shared.h"
#include "store/sql.h"

constexpr int REREAD_SPACING_MS = 1000;

/* Of outbox._to_serve. */
typedef enum SubscriptionColumn
{
	SERVE_NAME,
	SERVE_CHANGED_AT,
	SERVE_OWNER,
	SERVE_SEARCH_PATH,
	SERVE_TIMEOUT,
	SERVE_AVRO,
	SERVE_GROUP,
	SERVE_TOPICS,
	SERVE_HELD_DUE_IN
} SubscriptionColumn;

static void reread(void);

static Step reread_step = {"read its subscriptions", reread};
static List *subscriptions;
static Millis reread_at;

static Subscription *
find(const char *name, TimestampTz changed_at)
{
	ListCell *cell;

	foreach(cell, subscriptions)
	{
		Subscription *subscription = lfirst(cell);

		if (subscription->changed_at == changed_at && strcmp(subscription->name, name) == 0)
			return subscription;
	}
	return nullptr;
}

static Subscription *
add(const Datum *row)
{
	MemoryContext memory =
		AllocSetContextCreate(TopMemoryContext, "outbox subscription", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Subscription *subscription = palloc(sizeof(Subscription));
	char *name = TextDatumGetCString(row[SERVE_NAME]);

	*subscription = (Subscription){
		.memory = memory,
		.name = name,
		.changed_at = DatumGetTimestampTz(row[SERVE_CHANGED_AT]),
		.owner = DatumGetObjectId(row[SERVE_OWNER]),
		.search_path = TextDatumGetCString(row[SERVE_SEARCH_PATH]),
		.timeout = DatumGetInt32(row[SERVE_TIMEOUT]),
		.avro = DatumGetBool(row[SERVE_AVRO]),
		.feed =
			feed_create(name, TextDatumGetCString(row[SERVE_GROUP]), DatumGetArrayTypeP(row[SERVE_TOPICS])),
		.step = {.purpose = psprintf("serve subscription %s", name)},
		.batch_limit = FEED_MOST_ARRIVALS,
	};
	MemoryContextSwitchTo(TopMemoryContext);
	subscriptions = lappend(subscriptions, subscription);
	MemoryContextSwitchTo(caller);
	return subscription;
}

static void
take_row(const Datum *row, const bool *nulls, void *argument)
{
	Subscription *subscription =
		find(TextDatumGetCString(row[SERVE_NAME]), DatumGetTimestampTz(row[SERVE_CHANGED_AT]));

	if (subscription == nullptr)
		subscription = add(row);
	subscription->listed = true;
	subscription->held_due_at =
		nulls[SERVE_HELD_DUE_IN] ? NEVER : timer_now + DatumGetInt64(row[SERVE_HELD_DUE_IN]);
}

static void
reread(void)
{
	ListCell *cell;

	foreach(cell, subscriptions)
		((Subscription *) lfirst(cell))->listed = false;
	sql_each(&(SqlQuery){.text = "TABLE outbox._to_serve"}, nullptr, take_row, nullptr);
	foreach(cell, subscriptions)
		if (((Subscription *) lfirst(cell))->listed)
			feed_load_offsets(((Subscription *) lfirst(cell))->feed);
}

static void
drop_unlisted(void)
{
	ListCell *cell;

	foreach(cell, subscriptions)
	{
		Subscription *subscription = lfirst(cell);

		if (!subscription->listed && feed_close(subscription->feed))
		{
			subscriptions = foreach_delete_current(subscriptions, cell);
			MemoryContextDelete(subscription->memory);
		}
	}
}

void
subscriptions_reread_soon(void)
{
	reread_at = 0;
	timer_run_again();
}

List *
subscriptions_get(void)
{
	static uint64 heeded;
	static bool complete;
	uint64 changes = shared_read(shared_own_database(), SIGNAL_CHANGE);
	List *listed = NIL;

	if (!complete || changes != heeded || timer_due(reread_at))
	{
		complete = step_run(&reread_step);
		heeded = changes;
		reread_at = timer_now + REREAD_SPACING_MS;
	}
	if (!complete)
		return NIL;
	drop_unlisted();
	ListCell *cell;
	foreach(cell, subscriptions)
		if (((Subscription *) lfirst(cell))->listed)
			listed = lappend(listed, lfirst(cell));
	return listed;
}
