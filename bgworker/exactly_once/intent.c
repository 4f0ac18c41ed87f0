/*
 * A new token replaces the last one in Kafka, so each intent also carries all that is published but
 * not yet stored as such: the cursor, the ranges beyond it, and loose or parked rows.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "bgworker/exactly_once/intent.h"
#include "bgworker/process/step.h"
#include "bgworker/relay/fence.h"
#include "bgworker/relay/progress.h"
#include "bgworker/relay/unpark.h"
#include "store/catalog.h"
#include "store/sql.h"

/* Ranges are pairs of positions in the ring, both included. */
typedef struct EventSet
{
	ArrayBuildState *ranges;
	ArrayBuildState *rows;
} EventSet;

static void load(void);
static void save(void);
static void resolve(void);
static void clear(void);

static Step load_step = {"read its open Kafka transactions", load};
static Step save_step = {"record a Kafka transaction", save};
static Step resolve_step = {"record the end of a Kafka transaction", resolve};
static Step clear_step = {"forget its Kafka transactions", clear};
static int64 origin;
static bool any_saved;

/* The arguments and results of the steps. */
static Intent subject;
static const Producer *subject_producer;
static bool subject_committed;
static Intent found[PRODUCER_ROLES];
static bool is_found[PRODUCER_ROLES];

/* A copy of the database has another origin, and so fences nobody. */
void
intent_group(const Intent *intent, char *group)
{
	static const char *const roles[] = {"fast", "careful", "probe"};
	static_assert(lengthof(roles) == PRODUCER_ROLES);

	snprintf(group, TRANSACTIONAL_ID_SIZE, "outbox-%016llx-%s", (unsigned long long) origin,
			 roles[intent->role]);
}

void
intent_transactional_id(const Intent *intent, char *id)
{
	char group[TRANSACTIONAL_ID_SIZE];

	intent_group(intent, group);
	snprintf(id, TRANSACTIONAL_ID_SIZE, "%s-%d", group, intent->slot);
}

static void
note_found(const Datum *values, const bool *nulls, void *unused)
{
	ProducerRole role = (uint32) DatumGetInt32(values[0]) % PRODUCER_ROLES;

	is_found[role] = true;
	found[role] = (Intent){.role = role, .slot = DatumGetInt32(values[1])};
	text_to_cstring_buffer(DatumGetTextPP(values[2]), found[role].token, sizeof(found[role].token));
	text_to_cstring_buffer(DatumGetTextPP(values[3]), found[role].topic, sizeof(found[role].topic));
}

static void
load(void)
{
	static const SqlQuery open = {
		.text = "SELECT role, slot, token, topic FROM outbox.intents WHERE origin = outbox._origin()"};

	origin = catalog_get()->origin;
	sql_each(&open, nullptr, note_found, nullptr);
}

/* Those that an earlier relay left in doubt. */
List *
intent_load_all(bool *loaded)
{
	List *intents = NIL;

	*loaded = step_run(&load_step);
	for (int role = 0; role < PRODUCER_ROLES && *loaded; role++)
		if (is_found[role])
			intents = lappend(intents, &found[role]);
	return intents;
}

static EventSet
new_set(void)
{
	return (EventSet){initArrayResult(INT8OID, CurrentMemoryContext, false),
					  initArrayResult(INT8OID, CurrentMemoryContext, false)};
}

static void
append(ArrayBuildState *array, int64 position)
{
	accumArrayResult(array, Int64GetDatum(position), false, INT8OID, CurrentMemoryContext);
}

static void
add_range(EventSet *set, int64 first, int64 last)
{
	if (first > last)
		return;
	append(set->ranges, first);
	append(set->ranges, last);
}

static NullableDatum
as_argument(ArrayBuildState *array)
{
	return SQL_ARGUMENT(makeArrayResult(array, CurrentMemoryContext));
}

static bool
is_in_transaction(const Entry *entry)
{
	return entry->stage == STAGE_FLYING && entry->partition->producer == subject_producer;
}

/* Whatever lies between two neighbours in the window is no longer unsent. */
static void
collect_from_log(List *entries, EventSet *intended, EventSet *done)
{
	int64 last_departure = progress_last_departure();
	const Entry *previous = nullptr;
	ListCell *cell;

	foreach(cell, entries)
	{
		const Entry *entry = lfirst(cell);

		if (entry_source(entry) != SOURCE_LOG)
			continue;
		if (previous != nullptr)
			add_range(done, previous->position + 1, Min(entry->position - 1, last_departure));
		if (is_in_transaction(entry) && previous != nullptr && is_in_transaction(previous))
			intended->ranges->dvalues[intended->ranges->nelems - 1] = Int64GetDatum(entry->position);
		else if (is_in_transaction(entry))
			add_range(intended, entry->position, entry->position);
		previous = entry;
	}
	if (previous != nullptr)
		add_range(done, previous->position + 1, last_departure);
}

static void
collect_others(List *entries, EventSet *intended, EventSet *done)
{
	ListCell *cell;

	foreach(cell, entries)
	{
		const Entry *entry = lfirst(cell);

		if (subject.topic[0] == '\0' && is_in_transaction(entry))
			strlcpy(subject.topic, entry->topic->name, sizeof(subject.topic));
		if (entry_source(entry) != SOURCE_LOG && is_in_transaction(entry))
			append(intended->rows, entry->position);
		else if (entry->outcome == OUTCOME_PUBLISHED)
			append(done->rows, entry->position);
	}
}

static void
draw_token(void)
{
	char random[TOKEN_LENGTH / 2];

	if (!pg_strong_random(random, sizeof(random)))
		elog(ERROR, "could not generate a random token");
	hex_encode(random, sizeof(random), subject.token);
	subject.token[TOKEN_LENGTH] = '\0';
}

static void
save(void)
{
	static const SqlQuery upsert = {"SELECT outbox._save_intent($1, $2, $3, $4, $5, $6, $7, $8, $9)",
									{INT4OID, INT4OID, TEXTOID, TEXTOID, INT8ARRAYOID, INT8ARRAYOID, INT8OID,
									 INT8ARRAYOID, INT8ARRAYOID}};
	List *entries = window_entries();
	EventSet intended = new_set();
	EventSet done = new_set();

	subject.topic[0] = '\0';
	draw_token();
	collect_from_log(entries, &intended, &done);
	collect_others(entries, &intended, &done);
	sql_value(&upsert, (NullableDatum[]){SQL_ARGUMENT(Int32GetDatum(subject.role)),
										 SQL_ARGUMENT(Int32GetDatum(subject.slot)),
										 SQL_ARGUMENT(CStringGetTextDatum(subject.token)),
										 SQL_ARGUMENT(CStringGetTextDatum(subject.topic)),
										 as_argument(intended.ranges), as_argument(intended.rows),
										 SQL_ARGUMENT(Int64GetDatum(progress_cursor())),
										 as_argument(done.ranges), as_argument(done.rows)});
}

/* Gives it a token and a topic. Returns the fence to pass before committing, which is invalid on failure. */
XLogRecPtr
intent_save(Intent *intent, const Producer *producer)
{
	subject = *intent;
	subject_producer = producer;
	if (!step_run(&save_step))
		return InvalidXLogRecPtr;
	*intent = subject;
	any_saved = true;
	return fence_for_all_visible();
}

static void
resolve(void)
{
	static const SqlQuery apply = {"SELECT outbox._resolve_intent($1, $2)", {INT4OID, BOOLOID}};

	sql_value(&apply, (NullableDatum[]){SQL_ARGUMENT(Int32GetDatum(subject.role)),
										SQL_ARGUMENT(BoolGetDatum(subject_committed))});
	unpark_survey_soon();
}

/* For one of intent_load_all(), before anything is read into the window. */
bool
intent_resolve(const Intent *intent, bool committed)
{
	subject = *intent;
	subject_committed = committed;
	return step_run(&resolve_step);
}

static void
clear(void)
{
	sql_run("DELETE FROM outbox.intents WHERE origin = outbox._origin()");
}

/* Once all that they say is stored elsewhere: Kafka forgets a token after some idle days. */
void
intent_clear_all(void)
{
	if (any_saved && step_run(&clear_step))
		any_saved = false;
}

bool
intent_any_saved(void)
{
	return any_saved;
}
