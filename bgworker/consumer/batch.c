/*
 * The handlers of a run share one subtransaction, since thousands would slow every session's snapshots.
 * After an error the run is repeated up to the culprit, which is held, and the next run starts behind it.
 * If a call with several messages fails, the run is first repeated with those one at a time.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "bgworker/consumer/batch.h"
#include "bgworker/consumer/chunk.h"
#include "bgworker/consumer/handler.h"
#include "bgworker/consumer/held.h"
#include "bgworker/consumer/tenancy.h"
#include "bgworker/consumer/writer_schemas.h"
#include "bgworker/process/report.h"
#include "store/attempt.h"
#include "store/catalog.h"
#include "store/sql.h"

/* Handlers keep their locks until the commit. */
constexpr int LONGEST_BATCH_MS = 50;
/* Beyond both, a commit is a small cost, while a row that each call updates gets slower with each. */
constexpr int ENOUGH_ARRIVALS = 1000;
constexpr int ENOUGH_MS = 15;
/* Leaves handlers half of the subtransactions that a snapshot lists. */
constexpr int MOST_RUNS = PGPROC_MAX_CACHED_SUBXIDS / 2;
/* Enough for most chunks, which then allocate nothing. */
constexpr Size CHUNK_MEMORY = 256 * 1024;
constexpr int DELAY_WHILE_STUCK_MS = 100;

typedef struct Batch
{
	Subscription *subscription;
	bool from_held;
	List *arrivals;
	bool locked; /* the subscription is unchanged, and nobody is changing it */
	Oid function;
	TupleDesc row_type;
	MemoryContext run_memory;
	MemoryContext chunk_memory;

	Millis began_at;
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
	int must_reach;	  /* however long that takes */
	int singly_from;
	int in_call; /* arrivals from `next` on, during a call with an array */
} Run;

static Batch batch;

static bool
follows_failure(const Arrival *arrival)
{
	NullableDatum lane = batch.failed_lanes != nullptr ? arrival_lane(arrival) : SQL_NULL;

	return !lane.isnull && hash_search(batch.failed_lanes, &(int64){DatumGetInt64(lane.value)}, HASH_FIND,
									   nullptr) != nullptr;
}

static void
note_failure(Arrival *arrival, ErrorData *error)
{
	HASHCTL layout = {.keysize = sizeof(int64), .entrysize = sizeof(int64), .hcxt = CurrentMemoryContext};
	NullableDatum lane = arrival_lane(arrival);

	if (batch.failed_lanes == nullptr)
		batch.failed_lanes =
			hash_create("outbox failed lanes", 64, &layout, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	if (!lane.isnull)
		hash_search(batch.failed_lanes, &(int64){DatumGetInt64(lane.value)}, HASH_ENTER, nullptr);
	arrival->error = error;
	batch.any_failed = true;
}

static bool
goes_on(const Run *run, Millis longest)
{
	return run->next < run->limit && (timer_now < batch.began_at + longest || run->next < run->must_reach);
}

/* False if the arrival behind the chunk has to wait for its schema. */
static bool
fill_chunk(Chunk *chunk, Run *run, int most)
{
	int first = run->next;
	bool has_schemas = true;

	chunk_empty(chunk);
	for (; has_schemas && run->next < Min(run->limit, first + most) && !chunk_is_full(chunk); run->next++)
	{
		Arrival *arrival = list_nth(batch.arrivals, run->next);

		arrival->blocked |= follows_failure(arrival);
		has_schemas = chunk_add(chunk, arrival);
	}
	run->next = first;
	return has_schemas;
}

static void
call_with_all(Chunk *chunk, Run *run, Handler *handler)
{
	Datum rows = chunk_as_array(chunk);

	run->in_call = chunk->count;
	if (rows != (Datum) 0)
		handler_call(handler, rows, nullptr);
	run->in_call = 0;
	run->next += chunk->count;
	timer_tick();
}

static void
call_with_each(Chunk *chunk, Run *run, Claims *claims, Handler *handler)
{
	int done = 0;

	/* The first runs even if reading has taken all the time. */
	for (; done < chunk->count && (done == 0 || goes_on(run, LONGEST_BATCH_MS)); done++, run->next++)
	{
		if (chunk->rows[done] != (Datum) 0)
			handler_call(handler, chunk->rows[done], &chunk->messages[done]);
		timer_tick();
	}
	claims_keep_first(claims, done);
}

/* Chunks start small, so that an error or a slow handler wastes no more work than was done. */
static void
run_handlers(void *argument)
{
	Run *run = argument;
	int most = 1;

	MemoryContextSwitchTo(batch.run_memory);
	Chunk chunk;
	chunk.subscription = batch.subscription;
	chunk.row_type = batch.row_type;
	Claims *claims = claims_open();
	Handler handler;
	handler_enter(&handler, batch.subscription, batch.function);
	batch.lacks_schema = false;
	while (!batch.lacks_schema && goes_on(run, run->next < ENOUGH_ARRIVALS ? LONGEST_BATCH_MS : ENOUGH_MS))
	{
		MemoryContextSwitchTo(batch.chunk_memory);
		batch.lacks_schema = !fill_chunk(&chunk, run, Min(most, Max(1, run->singly_from - run->next)));
		chunk_claim(&chunk, claims);
		if (handler.takes_array)
			call_with_all(&chunk, run, &handler);
		else
			call_with_each(&chunk, run, claims, &handler);
		most = Min(2 * most, CHUNK_MOST_ARRIVALS);
		MemoryContextSwitchTo(batch.run_memory);
		MemoryContextReset(batch.chunk_memory);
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

static void
plan_repetition(Run *run, ErrorData *error)
{
	if (run->in_call > 1)
	{
		run->limit = run->next + run->in_call;
		run->singly_from = run->next;
		run->must_reach = run->next + 1;
		run->error = nullptr;
	}
	else
	{
		/* An error in tidying up, or a late cancel, falls to the last handler. */
		int last = Min(run->next, run->limit - 1);
		const Arrival *culprit = list_nth(batch.arrivals, last);

		if (culprit->blocked || culprit->discarded)
			ReThrowError(error);
		run->must_reach = run->limit = last;
		run->error = is_own_fault(error, last) ? error : nullptr;
	}
	run->in_call = 0;
	run->next = batch.passed;
}

/* True if it has passed a message that failed, behind which another run can go on. */
static bool
run_up_to_first_error(void)
{
	Run run = {.next = batch.passed, .limit = list_length(batch.arrivals), .singly_from = PG_INT32_MAX};

	while (run.limit > batch.passed)
	{
		ErrorData *error = attempt(run_handlers, &run, attempt_any_error);

		handler_clean_up(error);
		MemoryContextReset(batch.chunk_memory);
		MemoryContextReset(batch.run_memory);
		if (error == nullptr)
			break;
		plan_repetition(&run, error);
	}
	batch.runs += run.next > batch.passed;
	batch.passed = run.next;
	if (run.error == nullptr || run.next < run.limit)
		return false;
	note_failure(list_nth(batch.arrivals, batch.passed++), run.error);
	return true;
}

static void
run_until_deadline(void)
{
	timer_tick();
	batch.began_at = timer_now;
	while (run_up_to_first_error() && batch.runs < MOST_RUNS)
	{
		timer_tick();
		if (timer_now >= batch.began_at + LONGEST_BATCH_MS)
			break;
	}
}

static Datum
row_to_hold(const Arrival *arrival)
{
	return chunk_describe(batch.subscription, arrival, batch.row_type);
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

		if (arrival->error != nullptr || (arrival->blocked && !batch.from_held))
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
	batch.chunk_memory = AllocSetContextCreate(CurrentMemoryContext, "outbox chunk", CHUNK_MEMORY,
											   CHUNK_MEMORY, ALLOCSET_DEFAULT_MAXSIZE);
	/* Here, where a wait for it is no message's fault. */
	LockRelationOid(catalog_relation("claims"), RowExclusiveLock);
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
		arrival->error = nullptr;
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

	if (arrivals != NIL && !tenancy_admits(subscription->owner))
		arrivals = NIL;
	bool has_news = arrivals != NIL || places_are_unsaved(feed_places(subscription->feed));
	if (timer_due(Max(subscription->held_due_at, subscription->held_stuck_until)) &&
		tenancy_admits(subscription->owner) && !run_batch(subscription, true, NIL))
		subscription->held_stuck_until = timer_now + DELAY_WHILE_STUCK_MS;
	if (has_news && timer_due(subscription->stuck_until) && !run_batch(subscription, false, arrivals))
		subscription->stuck_until = timer_now + DELAY_WHILE_STUCK_MS;
}
