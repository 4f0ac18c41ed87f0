/*
 * All handlers of a batch share one subtransaction, since thousands would slow every session's snapshots.
 * After an error the batch runs again up to the culprit, which is then held and ends it.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "bgworker/batch.h"
#include "bgworker/handler.h"
#include "bgworker/held.h"
#include "bgworker/report.h"
#include "bgworker/tenancy.h"
#include "bgworker/writer_schemas.h"
#include "store/attempt.h"
#include "store/claims.h"
#include "store/sql.h"

/* Handlers keep their locks until the commit. */
#define LONGEST_BATCH_MS 50
#define DELAY_WHILE_STUCK_MS 100

typedef struct Batch
{
	Subscription *subscription;
	bool from_held;
	List *arrivals;
	bool locked; /* the subscription is unchanged, and nobody is changing it */
	Oid function;
	TupleDesc row_type;
	MemoryContext message_memory;

	int limit; /* of arrivals to run */
	int done;
	ErrorData *error; /* of the arrival after those */
	bool lacks_schema;
	bool failed;
} Batch;

typedef struct Description
{
	const Arrival *arrival;
	Message message;
} Description;

static Batch batch;

static bool
is_any_error(int sqlstate)
{
	return true;
}

static void
read_message(void *argument)
{
	Description *description = argument;

	description->message = message_read(&description->arrival->record);
}

/* False for a duplicate. A message without an id has none. */
static bool
claim(Claims *claims, const Arrival *arrival, const Message *message)
{
	ClaimScope scope = {bytes_of_string(batch.subscription->name), bytes_of_string(arrival->topic),
						message->source};

	return message->id.data == NULL || claims_take(claims, &scope, message->id);
}

/* Its duplicates are then dropped too. One that cannot be read has no id, and must still be able to go. */
static void
claim_discarded(const Arrival *arrival, Claims *claims)
{
	Description description = {arrival};

	attempt(read_message, &description, is_any_error);
	claim(claims, arrival, &description.message);
}

/* False if it has to wait for its schema. */
static bool
run_one(const Arrival *arrival, Claims *claims, Handler *handler)
{
	Message message;

	if (arrival->discarded)
	{
		claim_discarded(arrival, claims);
		return true;
	}
	message = message_read(&arrival->record);
	if (batch.subscription->avro && !writer_schemas_decode(&message))
		return false;
	if (claim(claims, arrival, &message))
		handler_call(handler, arrival_as_row(arrival, &message, batch.row_type), &message);
	return true;
}

static void
run_handlers(void *argument)
{
	Claims *claims = claims_open(false);
	Millis deadline = timer_now + LONGEST_BATCH_MS;
	Handler handler;

	handler_enter(&handler, batch.subscription, batch.function);
	/* A second run must reach the culprit, however long that takes. */
	while (batch.done < batch.limit && (timer_now < deadline || batch.error != NULL))
	{
		const Arrival *arrival = list_nth(batch.arrivals, batch.done);
		MemoryContext caller = MemoryContextSwitchTo(batch.message_memory);

		batch.lacks_schema = !arrival->blocked && !run_one(arrival, claims, &handler);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(batch.message_memory);
		if (batch.lacks_schema)
			break;
		batch.done++;
		timer_tick();
	}
	handler_leave(&handler);
	claims_close(claims);
}

/* A deadlock or a full lock table may be the fault of the batch, so the message first gets to lead one. */
static bool
is_own_fault(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return batch.done == 0 ||
		   (category != ERRCODE_TRANSACTION_ROLLBACK && category != ERRCODE_INSUFFICIENT_RESOURCES);
}

static void
run_up_to_first_error(void)
{
	while (batch.limit > 0)
	{
		ErrorData *error;

		timer_tick();
		error = attempt(run_handlers, NULL, is_any_error);
		handler_clean_up(error);
		if (error == NULL)
			break;
		/* An error in tidying up, or a late cancel, falls to the last handler. */
		batch.done = Min(batch.done, batch.limit - 1);
		if (((Arrival *) list_nth(batch.arrivals, batch.done))->blocked ||
			((Arrival *) list_nth(batch.arrivals, batch.done))->discarded)
			ReThrowError(error);
		batch.error = is_own_fault(error) ? error : NULL;
		batch.limit = batch.done;
		batch.done = 0;
	}
	batch.failed = batch.error != NULL && batch.done == batch.limit;
}

static void
describe(void *argument)
{
	Description *description = argument;

	read_message(description);
	if (batch.subscription->avro)
		writer_schemas_decode(&description->message);
}

/* A record that cannot even be read is held with as much as is known of it. */
static void
hold(const Arrival *arrival, const ErrorData *error)
{
	MemoryContext caller = MemoryContextSwitchTo(batch.message_memory);
	Description description = {arrival};

	attempt(describe, &description, is_any_error);
	held_store(batch.subscription->name, arrival,
			   arrival_as_row(arrival, &description.message, batch.row_type), error);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(batch.message_memory);
}

static List *
passed_arrivals(void)
{
	return batch.from_held ? NIL : list_truncate(list_copy(batch.arrivals), batch.done + batch.failed);
}

static void
store_outcomes(void)
{
	for (int i = 0; i < batch.done; i++)
		if (((Arrival *) list_nth(batch.arrivals, i))->blocked)
			hold(list_nth(batch.arrivals, i), NULL);
	if (batch.from_held && batch.done > 0)
		held_release(batch.subscription->name, list_truncate(list_copy(batch.arrivals), batch.done));
	if (batch.failed)
		hold(list_nth(batch.arrivals, batch.done), batch.error);
}

static void
run(bool any_held)
{
	Subscription *subscription = batch.subscription;

	if (batch.from_held)
		batch.arrivals = held_read_due(subscription->name, subscription->batch_limit);
	else if (any_held)
		held_mark_blocked(subscription->name, batch.arrivals);
	batch.limit = list_length(batch.arrivals);
	batch.row_type = arrival_row_type();
	batch.message_memory =
		AllocSetContextCreate(CurrentMemoryContext, "outbox message", ALLOCSET_DEFAULT_SIZES);
	run_up_to_first_error();
	store_outcomes();
}

static void
note_lock(const Datum *row, const bool *nulls, void *any_held)
{
	batch.locked = true;
	batch.function = nulls[0] ? InvalidOid : DatumGetObjectId(row[0]);
	*(bool *) any_held = DatumGetBool(row[1]);
}

/* The registry's trouble belongs to no topic. */
static void
note_registry_problem(Places *places)
{
	if (batch.lacks_schema || batch.done > 0 || batch.failed)
		places_note_error(places, places_get(places, "", WHOLE_TOPIC),
						  batch.lacks_schema ? writer_schemas_problem() : "");
}

static void
transact(void)
{
	static const SqlQuery lock = {"SELECT * FROM outbox._begin_batch($1, $2)", {TEXTOID, TIMESTAMPTZOID}};
	Subscription *subscription = batch.subscription;
	Places *places = feed_places(subscription->feed);
	bool any_held = false;

	sql_each(&lock,
			 (NullableDatum[]){SQL_ARGUMENT(CStringGetTextDatum(subscription->name)),
							   SQL_ARGUMENT(TimestampTzGetDatum(subscription->changed_at))},
			 note_lock, &any_held);
	if (!batch.locked)
		return;
	if (OidIsValid(batch.function) && (batch.from_held || batch.arrivals != NIL))
		run(any_held);
	note_registry_problem(places);
	places_save(places, passed_arrivals());
}

static void
follow_commit(Subscription *subscription)
{
	int passed = batch.done + batch.failed;

	if (batch.locked)
		places_confirm_saved(feed_places(subscription->feed), passed_arrivals());
	if (!batch.from_held && passed > 0)
		feed_release(subscription->feed, passed);
	if (batch.from_held || batch.failed)
		subscriptions_reread_soon();
	/* Where many fail, long batches would be run twice over. Where handlers are slow, prepared in vain. */
	if (passed > 0)
		subscription->batch_limit = Min(
			2 * (batch.failed || passed < list_length(batch.arrivals) ? passed : subscription->batch_limit),
			FEED_MOST_ARRIVALS);
}

/* False if it had work and got nowhere. */
static bool
run_batch(Subscription *subscription, bool from_held, List *arrivals)
{
	batch = (Batch){subscription, from_held, list_truncate(list_copy(arrivals), subscription->batch_limit)};
	for (int i = 0; i < list_length(batch.arrivals); i++)
		((Arrival *) list_nth(batch.arrivals, i))->blocked = false;
	subscription->step.work = transact;
	report_activity("handling messages");
	if (!step_run(&subscription->step))
		return true;
	follow_commit(subscription);
	timer_run_again();
	return batch.done + batch.failed > 0 || (batch.locked && !from_held && arrivals == NIL);
}

void
batch_serve(Subscription *subscription)
{
	List *arrivals = feed_poll(subscription->feed);
	bool has_news;

	if (arrivals != NIL && !tenancy_admits(subscription->owner))
		arrivals = NIL;
	has_news = arrivals != NIL || places_are_unsaved(feed_places(subscription->feed));
	if (timer_due(Max(subscription->held_due_at, subscription->held_stuck_until)) &&
		tenancy_admits(subscription->owner) && !run_batch(subscription, true, NIL))
		subscription->held_stuck_until = timer_now + DELAY_WHILE_STUCK_MS;
	if (has_news && timer_due(subscription->stuck_until) && !run_batch(subscription, false, arrivals))
		subscription->stuck_until = timer_now + DELAY_WHILE_STUCK_MS;
}
