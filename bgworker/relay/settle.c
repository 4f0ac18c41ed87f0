#include "compat.h"

#include "access/htup_details.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "bgworker/process/step.h"
#include "bgworker/relay/lanes.h"
#include "bgworker/relay/progress.h"
#include "bgworker/relay/settle.h"
#include "bgworker/relay/unpark.h"
#include "store/sql.h"

constexpr int LARGEST_BATCH = 1000;
constexpr int GATHER_FOR_MS = 20;
constexpr int RETRY_LOCKED_MS = 1000;
constexpr int WARNING_SPACING_MS = 1000;

static void store_batch(void);

static Step step = {"park or release events", store_batch};
static dlist_head pending = DLIST_STATIC_INIT(pending);
static int pending_count;
static Millis gathered_at = NEVER;
static Entry *batch[LARGEST_BATCH];
static int stored_count; /* at the head of `pending` */

/* Those whose rows a user has locked. */
static dlist_head locked = DLIST_STATIC_INIT(locked);
static Millis retry_locked_at = NEVER;
static bool expect_locks;

static void
add(Entry *entry, Outcome outcome)
{
	entry->outcome = outcome;
	entry_move(entry, STAGE_SETTLING, &pending);
	pending_count++;
	gathered_at = Min(gathered_at, timer_now + GATHER_FOR_MS);
	timer_wake_at(gathered_at);
	if (outcome != OUTCOME_PUBLISHED)
	{
		lanes_hold(entry);
		progress_note_departure(entry);
	}
}

void
settle_as_published(Entry *entry)
{
	add(entry, OUTCOME_PUBLISHED);
	/* The rest of a parked lane waits for this. */
	if (entry_source(entry) == SOURCE_PARKED && entry->partition->unanswered == 0 &&
		dlist_is_empty(&entry->partition->queue))
		gathered_at = timer_now;
}

void
settle_as_ready(Entry *entry, const ReadyQueue *queue)
{
	entry->outcome_queue = queue->partition != nullptr ? queue->partition->id : TOPIC_QUEUE;
	add(entry, OUTCOME_READY);
}

void
settle_as_blocked(Entry *entry)
{
	add(entry, OUTCOME_BLOCKED);
}

static void
warn_of_refusal(const Entry *entry)
{
	static Millis warned_at;

	if (entry->was_refused || timer_now < warned_at + WARNING_SPACING_MS)
		return;
	warned_at = timer_now;
	ereport(WARNING,
			errmsg("outbox: an event for topic \"%s\" was refused: %s", entry->topic->name, entry->error),
			errhint("See outbox.pending_events and outbox.failed_events."));
}

void
settle_as_refused(Entry *entry, const char *error, Hold hold)
{
	entry->error = MemoryContextStrdup(TopMemoryContext, error);
	entry->hold = hold;
	entry->topic->held |= hold != HOLD_NONE;
	entry->topic->holders_settling += hold != HOLD_NONE;
	warn_of_refusal(entry);
	add(entry, OUTCOME_REFUSED);
}

/* A value of type outbox._outcome. */
static Datum
describe(const Entry *entry, TupleDesc columns)
{
	static const char *const states[] = {[OUTCOME_PUBLISHED] = "published",
										 [OUTCOME_READY] = "ready",
										 [OUTCOME_BLOCKED] = "blocked",
										 [OUTCOME_REFUSED] = "refused"};
	Datum values[] = {Int64GetDatum(entry->position),
					  Int16GetDatum(entry->segment),
					  Int32GetDatum(entry->revision),
					  CStringGetTextDatum(states[entry->outcome]),
					  Int64GetDatum((int64) entry->lane),
					  Int32GetDatum(entry->outcome_queue),
					  entry->error != nullptr ? CStringGetTextDatum(entry->error) : 0,
					  BoolGetDatum(entry->hold != HOLD_NONE),
					  BoolGetDatum(entry->hold == HOLD_FREE_OF_CHARGE)};
	bool nulls[] = {false,
					false,
					false,
					false,
					entry->lane == NO_LANE,
					entry->outcome != OUTCOME_READY,
					entry->error == nullptr,
					false,
					false};

	return HeapTupleGetDatum(heap_form_tuple(columns, values, nulls));
}

static int
batch_size(void)
{
	return Min(pending_count, LARGEST_BATCH);
}

static void
run_on_batch(const char *text, int size, SqlRowHandler handle, void *argument)
{
	Oid type = get_rel_type_id(catalog_relation("_outcome"));
	SqlQuery query = {text, {get_array_type(type)}};
	TupleDesc columns = lookup_rowtype_tupdesc_copy(type, -1);
	Datum *outcomes = palloc(size * sizeof(Datum));
	dlist_node *node = &pending.head;

	for (int i = 0; i < size; i++)
	{
		node = node->next;
		batch[i] = entry_in_stage(node);
		outcomes[i] = describe(batch[i], columns);
	}
	sql_each(
		&query,
		&SQL_ARGUMENT(PointerGetDatum(construct_array(outcomes, size, type, -1, false, TYPALIGN_DOUBLE))),
		handle, argument);
}

/* Takes the number of an outcome in the batch, from 1. */
static void
set_aside(const Datum *values, const bool *nulls, void *unused)
{
	entry_move(batch[DatumGetInt64(values[0]) - 1], STAGE_SETTLING, &locked);
	pending_count--;
	stored_count--;
	retry_locked_at = Min(retry_locked_at, timer_now + RETRY_LOCKED_MS);
}

static void
store_batch(void)
{
	stored_count = batch_size();
	if (expect_locks)
		run_on_batch("SELECT * FROM outbox._locked_among($1)", stored_count, set_aside, nullptr);
	if (stored_count > 0)
		run_on_batch("SELECT * FROM outbox._settle($1)", stored_count, unpark_note_ready_row, nullptr);
}

static void
release(Entry *entry)
{
	if (entry->outcome != OUTCOME_PUBLISHED)
		lanes_release(entry);
	if (entry->outcome == OUTCOME_READY)
		unpark_note_ready(entry->topic, entry->outcome_queue, entry->position);
	if (entry->outcome == OUTCOME_REFUSED)
		unpark_note_retry();
	if (entry->is_stale || entry->is_scout || entry->hold != HOLD_NONE)
		unpark_survey_soon();
	entry->topic->holders_settling -= entry->hold != HOLD_NONE;
	window_remove(entry);
}

static void
release_batch(void)
{
	for (int left = stored_count; left > 0; left--, pending_count--)
		release(entry_in_stage(dlist_head_node(&pending)));

	timer_run_again();
}

static void
retry_locked(void)
{
	for (; !dlist_is_empty(&locked); pending_count++)
		entry_move(entry_in_stage(dlist_head_node(&locked)), STAGE_SETTLING, &pending);
	retry_locked_at = NEVER;
	gathered_at = timer_now;
	expect_locks = true;
}

void
settle_tend(bool at_once)
{
	if (timer_due(retry_locked_at))
		retry_locked();
	if (!at_once && pending_count < LARGEST_BATCH && !timer_due(gathered_at))
		return;
	while (pending_count > 0 && step_run(&step))
		release_batch();
	expect_locks = pending_count > 0;
	if (pending_count == 0)
		gathered_at = NEVER;
}

bool
settle_is_idle(void)
{
	return pending_count == 0 && dlist_is_empty(&locked);
}
