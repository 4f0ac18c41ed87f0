#include "compat.h"

#include "access/htup_details.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "bgworker/lanes.h"
#include "bgworker/progress.h"
#include "bgworker/settle.h"
#include "bgworker/step.h"
#include "bgworker/unpark.h"
#include "store/sql.h"

#define LARGEST_BATCH 1000
#define GATHER_FOR_MS 20
#define RETRY_LOCKED_MS 1000
#define WARNING_SPACING_MS 1000

static void store_batch(void);

static Step step = {"park or release events", store_batch};
static dlist_head pending = DLIST_STATIC_INIT(pending);
static int pending_count;
static Millis gathered_at = NEVER;
static int batch_limit = LARGEST_BATCH;

/* Those whose rows a user has locked. */
static dlist_head locked = DLIST_STATIC_INIT(locked);
static Millis retry_locked_at = NEVER;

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
	entry->outcome_queue = queue->partition != NULL ? queue->partition->id : TOPIC_QUEUE;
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
settle_as_refused(Entry *entry, const char *error, bool holds_topic)
{
	entry->error = MemoryContextStrdup(TopMemoryContext, error);
	entry->holds_topic = holds_topic;
	entry->topic->held |= holds_topic;
	entry->topic->holders_settling += holds_topic;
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
					  entry->error != NULL ? CStringGetTextDatum(entry->error) : 0,
					  BoolGetDatum(entry->holds_topic)};
	bool nulls[] = {false,
					false,
					false,
					false,
					entry->lane == NO_LANE,
					entry->outcome != OUTCOME_READY,
					entry->error == NULL,
					false};

	return HeapTupleGetDatum(heap_form_tuple(columns, values, nulls));
}

static int
batch_size(void)
{
	return Min(pending_count, batch_limit);
}

static void
store_batch(void)
{
	Oid type = get_rel_type_id(catalog_relation("_outcome"));
	SqlQuery settle = {"SELECT * FROM outbox._settle($1)", {get_array_type(type)}};
	TupleDesc columns = lookup_rowtype_tupdesc_copy(type, -1);
	Datum *outcomes = palloc(batch_size() * sizeof(Datum));
	dlist_node *node = &pending.head;
	ArrayType *array;

	for (int i = 0; i < batch_size(); i++)
	{
		node = node->next;
		outcomes[i] = describe(entry_in_stage(node), columns);
	}
	array = construct_array(outcomes, batch_size(), type, -1, false, TYPALIGN_DOUBLE);
	sql_each(&settle, &SQL_ARGUMENT(PointerGetDatum(array)), unpark_note_ready_row, NULL);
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
	if (entry->is_stale || entry->is_scout || entry->holds_topic)
		unpark_survey_soon();
	entry->topic->holders_settling -= entry->holds_topic;
	window_remove(entry);
}

static void
release_batch(void)
{
	for (int left = batch_size(); left > 0; left--, pending_count--)
		release(entry_in_stage(dlist_head_node(&pending)));
	batch_limit = Min(2 * batch_limit, LARGEST_BATCH);
	timer_run_again();
}

/* Halves the batch until the locked row is alone. */
static void
set_locked_row_aside(void)
{
	step.not_before = timer_now;
	timer_run_again();
	if (batch_size() > 1)
	{
		batch_limit = batch_size() / 2;
		return;
	}
	entry_move(entry_in_stage(dlist_head_node(&pending)), STAGE_SETTLING, &locked);
	pending_count--;
	retry_locked_at = Min(retry_locked_at, timer_now + RETRY_LOCKED_MS);
}

static void
retry_locked(void)
{
	for (; !dlist_is_empty(&locked); pending_count++)
		entry_move(entry_in_stage(dlist_head_node(&locked)), STAGE_SETTLING, &pending);
	retry_locked_at = NEVER;
	gathered_at = timer_now;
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
	if (pending_count == 0)
		gathered_at = NEVER;
	else if (step.met_lock)
		set_locked_row_aside();
}

bool
settle_is_idle(void)
{
	return pending_count == 0 && dlist_is_empty(&locked);
}
