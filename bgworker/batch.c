/*
 * The handlers of a run share one subtransaction, since thousands would slow every session's snapshots.
 * After an error the run is repeated up to the culprit, which is held, and the next run starts behind it.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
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
/* Leaves handlers half of the subtransactions that a snapshot lists. */
#define MOST_RUNS (PGPROC_MAX_CACHED_SUBXIDS / 2)
#define DELAY_WHILE_STUCK_MS 100

typedef struct Batch
{
	Subscription *subscription;
	bool from_held;
	List *arrivals;
	bool locked; /* the subscription is unchanged, and nobody is changing it */
	Oid function;
	TupleDesc row_type;
	MemoryContext run_memory;
	MemoryContext message_memory;

	Millis deadline;
	HTAB *failed_lanes; /* NULL while there is none */
	int runs;			/* that were kept */
	int passed;			/* arrivals that were handled, blocked or failed */
	bool is_cut_short;
	bool any_failed;
	bool lacks_schema;
} Batch;

/* Its numbers are places among the batch's arrivals. It starts at the first that has not passed. */
typedef struct Run
{
	int next;
	int limit;
	ErrorData *error; /* of the arrival at the limit */
} Run;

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

static bool
follows_failure(const Arrival *arrival)
{
	NullableDatum lane = batch.failed_lanes != NULL ? arrival_lane(arrival) : SQL_NULL;

	return !lane.isnull &&
		   hash_search(batch.failed_lanes, &(int64){DatumGetInt64(lane.value)}, HASH_FIND, NULL) != NULL;
}

static void
note_failure(Arrival *arrival, ErrorData *error)
{
	HASHCTL layout = {.keysize = sizeof(int64), .entrysize = sizeof(int64), .hcxt = CurrentMemoryContext};
	NullableDatum lane = arrival_lane(arrival);

	if (batch.failed_lanes == NULL)
		batch.failed_lanes =
			hash_create("outbox failed lanes", 64, &layout, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	if (!lane.isnull)
		hash_search(batch.failed_lanes, &(int64){DatumGetInt64(lane.value)}, HASH_ENTER, NULL);
	arrival->error = error;
	batch.any_failed = true;
}

static void
run_handlers(void *argument)
{
	Run *run = argument;
	Claims *claims;
	Handler handler;

	MemoryContextSwitchTo(batch.run_memory);
	claims = claims_open(false);
	handler_enter(&handler, batch.subscription, batch.function);
	/* A repetition must reach the culprit, however long that takes. */
	while (run->next < run->limit && (timer_now < batch.deadline || run->limit < list_length(batch.arrivals)))
	{
		Arrival *arrival = list_nth(batch.arrivals, run->next);

		MemoryContextSwitchTo(batch.message_memory);
		arrival->blocked |= follows_failure(arrival);
		batch.lacks_schema = !arrival->blocked && !run_one(arrival, claims, &handler);
		MemoryContextSwitchTo(batch.run_memory);
		MemoryContextReset(batch.message_memory);
		if (batch.lacks_schema)
			break;
		run->next++;
		timer_tick();
	}
	handler_leave(&handler);
	claims_close(claims);
}

/* A deadlock or a full lock table may be the fault of the batch, so the message first gets to lead one. */
static bool
is_own_fault(const ErrorData *error, int culprit)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return culprit == 0 ||
		   (category != ERRCODE_TRANSACTION_ROLLBACK && category != ERRCODE_INSUFFICIENT_RESOURCES);
}

/* True if it has passed a message that failed, behind which another run can go on. */
static bool
run_up_to_first_error(void)
{
	Run run = {.next = batch.passed, .limit = list_length(batch.arrivals)};

	while (run.limit > batch.passed)
	{
		ErrorData *error = attempt(run_handlers, &run, is_any_error);
		const Arrival *culprit;

		handler_clean_up(error);
		MemoryContextReset(batch.message_memory);
		MemoryContextReset(batch.run_memory);
		if (error == NULL)
			break;
		/* An error in tidying up, or a late cancel, falls to the last handler. */
		run.limit = Min(run.next, run.limit - 1);
		culprit = list_nth(batch.arrivals, run.limit);
		if (culprit->blocked || culprit->discarded)
			ReThrowError(error);
		run.error = is_own_fault(error, run.limit) ? error : NULL;
		run.next = batch.passed;
	}
	batch.runs += run.next > batch.passed;
	batch.passed = run.next;
	if (run.error == NULL || run.next < run.limit)
		return false;
	note_failure(list_nth(batch.arrivals, batch.passed++), run.error);
	return true;
}

static void
run_until_deadline(void)
{
	timer_tick();
	batch.deadline = timer_now + LONGEST_BATCH_MS;
	while (run_up_to_first_error() && batch.runs < MOST_RUNS)
	{
		timer_tick();
		if (timer_now >= batch.deadline)
			break;
	}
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
static Datum
row_to_hold(const Arrival *arrival)
{
	Description description = {arrival};

	attempt(describe, &description, is_any_error);
	return arrival_as_row(arrival, &description.message, batch.row_type);
}

static List *
passed_arrivals(void)
{
	return batch.from_held ? NIL : list_truncate(list_copy(batch.arrivals), batch.passed);
}

/* Releasing comes first, since it makes the next of a lane due, which may be one that has failed. */
static void
store_outcomes(void)
{
	List *to_release = NIL;
	List *to_hold = NIL;

	for (int i = 0; i < batch.passed; i++)
	{
		Arrival *arrival = list_nth(batch.arrivals, i);

		if (arrival->error != NULL || (arrival->blocked && !batch.from_held))
			to_hold = lappend(to_hold, arrival);
		else if (batch.from_held && !arrival->blocked)
			to_release = lappend(to_release, arrival);
	}
	if (to_release != NIL)
		held_release(batch.subscription->name, to_release);
	if (to_hold != NIL)
		held_store(batch.subscription->name, to_hold, row_to_hold);
}

static void
run(bool any_held)
{
	Subscription *subscription = batch.subscription;

	if (batch.from_held)
		batch.arrivals = held_read_due(subscription->name, subscription->batch_limit);
	else if (any_held)
		held_mark_blocked(subscription->name, batch.arrivals);
	batch.row_type = arrival_type("message");
	batch.run_memory = AllocSetContextCreate(CurrentMemoryContext, "outbox run", ALLOCSET_DEFAULT_SIZES);
	batch.message_memory =
		AllocSetContextCreate(CurrentMemoryContext, "outbox message", ALLOCSET_DEFAULT_SIZES);
	run_until_deadline();
	batch.is_cut_short = batch.passed < list_length(batch.arrivals);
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
	if (batch.lacks_schema || batch.passed > 0)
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
	if (batch.locked)
		places_confirm_saved(feed_places(subscription->feed), passed_arrivals());
	if (!batch.from_held && batch.passed > 0)
		feed_release(subscription->feed, batch.passed);
	if (batch.from_held || batch.any_failed)
		subscriptions_reread_soon();
	/* What a batch does not reach was looked up in vain. */
	if (batch.passed > 0)
		subscription->batch_limit =
			Min(2 * (batch.is_cut_short ? batch.passed : subscription->batch_limit), FEED_MOST_ARRIVALS);
}

/* False if it had work and got nowhere. */
static bool
run_batch(Subscription *subscription, bool from_held, List *arrivals)
{
	batch = (Batch){subscription, from_held, list_truncate(list_copy(arrivals), subscription->batch_limit)};
	for (int i = 0; i < list_length(batch.arrivals); i++)
	{
		Arrival *arrival = list_nth(batch.arrivals, i);

		arrival->blocked = false;
		arrival->error = NULL;
	}
	subscription->step.work = transact;
	report_activity("handling messages");
	if (!step_run(&subscription->step))
		return true;
	follow_commit(subscription);
	timer_run_again();
	return batch.passed > 0 || (batch.locked && !from_held && arrivals == NIL);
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
