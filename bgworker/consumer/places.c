#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "bgworker/consumer/arrival.h"
#include "bgworker/consumer/places.h"
#include "bgworker/process/report.h"
#include "store/sql.h"

constexpr int SAVED_COLUMNS = 5;

static bool
is_at(const Place *place, const char *topic, int32 partition)
{
	return place->partition == partition && strcmp(place->topic, topic) == 0;
}

static Place *
add(Places *places, const char *topic, int32 partition)
{
	MemoryContext caller = MemoryContextSwitchTo(places->memory);
	Place *place = palloc(sizeof(Place));

	*place =
		(Place){pstrdup(topic), partition, UNKNOWN_OFFSET, UNKNOWN_OFFSET, UNKNOWN_OFFSET, .unsaved = true};
	places->all = lappend(places->all, place);
	MemoryContextSwitchTo(caller);
	return place;
}

/* Records come in runs from one partition, so the search is rare. */
Place *
places_get(Places *places, const char *topic, int32 partition)
{
	if (places->recent != nullptr && is_at(places->recent, topic, partition))
		return places->recent;
	ListCell *cell;
	foreach(cell, places->all)
		if (is_at(lfirst(cell), topic, partition))
			return places->recent = lfirst(cell);
	return places->recent = add(places, topic, partition);
}

void
places_advance(Place *place, int64 next)
{
	place->unsaved |= next > place->next;
	place->next = Max(place->next, next);
}

void
places_note_end(Place *place, int64 end)
{
	place->unsaved |= end != place->end;
	place->end = end;
}

/* An empty text clears the error. */
void
places_note_error(const Places *places, Place *place, const char *error)
{
	if (error[0] == '\0' && place->error[0] == '\0')
		return;
	char printable[ERROR_TEXT_SIZE];
	strlcpy(printable, error, sizeof(printable));
	report_make_printable(printable);
	if (place->error[0] == '\0')
		ereport(WARNING,
				errmsg("outbox subscription %s cannot go on%s%s: %s", places->subscription,
					   place->topic[0] != '\0' ? " in topic " : "", place->topic, printable),
				errhint("See outbox.subscriptions."));
	place->unsaved |= strcmp(place->error, printable) != 0;
	strlcpy(place->error, printable, sizeof(place->error));
}

bool
places_are_unsaved(const Places *places)
{
	ListCell *cell;

	foreach(cell, places->all)
		if (((Place *) lfirst(cell))->unsaved)
			return true;
	return false;
}

static void
take_row(const Datum *row, const bool *nulls, void *places)
{
	Place *place = places_get(places, TextDatumGetCString(row[0]), DatumGetInt32(row[1]));

	place->next = place->read = DatumGetInt64(row[2]);
	place->end = DatumGetInt64(row[3]);
	text_to_cstring_buffer(DatumGetTextPP(row[4]), place->error, sizeof(place->error));
	place->unsaved = false;
}

void
places_load(Places *places)
{
	static const SqlQuery load = {"SELECT topic, partition, next_offset, end_offset, error "
								  "FROM outbox.offsets WHERE subscription = $1",
								  {TEXTOID}};

	sql_each(&load, &SQL_ARGUMENT(CStringGetTextDatum(places->subscription)), take_row, places);
}

static void
pass(Places *places, const List *passed)
{
	ListCell *cell;

	foreach(cell, passed)
	{
		const Arrival *arrival = lfirst(cell);

		places_advance(places_get(places, arrival->topic, arrival->partition), arrival->offset + 1);
	}
}

/* The places as they will be once these arrivals have passed, which the transaction may yet undo. */
static Places
foresee(const Places *places, const List *passed)
{
	Places future = {.memory = CurrentMemoryContext};
	ListCell *cell;

	foreach(cell, places->all)
		future.all = lappend(future.all, memcpy(palloc(sizeof(Place)), lfirst(cell), sizeof(Place)));
	pass(&future, passed);
	return future;
}

void
places_save(Places *places, const List *passed)
{
	static const SqlQuery save = {
		"SELECT outbox._save_offsets($1, $2, $3, $4, $5, $6)",
		{TEXTOID, TEXTARRAYOID, INT4ARRAYOID, INT8ARRAYOID, INT8ARRAYOID, TEXTARRAYOID}};
	static const Oid types[SAVED_COLUMNS] = {TEXTOID, INT4OID, INT8OID, INT8OID, TEXTOID};
	ArrayBuildState *columns[SAVED_COLUMNS] = {};
	NullableDatum arguments[1 + SAVED_COLUMNS] = {SQL_ARGUMENT(CStringGetTextDatum(places->subscription))};
	Places future = foresee(places, passed);
	ListCell *cell;

	foreach(cell, future.all)
	{
		const Place *place = lfirst(cell);
		Datum row[SAVED_COLUMNS] = {CStringGetTextDatum(place->topic), Int32GetDatum(place->partition),
									Int64GetDatum(place->next), Int64GetDatum(place->end),
									CStringGetTextDatum(place->error)};

		for (int i = 0; place->unsaved && i < SAVED_COLUMNS; i++)
			columns[i] = accumArrayResult(columns[i], row[i], false, types[i], CurrentMemoryContext);
	}
	if (columns[0] == nullptr)
		return;
	for (int i = 0; i < SAVED_COLUMNS; i++)
		arguments[1 + i] = SQL_ARGUMENT(makeArrayResult(columns[i], CurrentMemoryContext));
	sql_value(&save, arguments);
}

/* After the commit of places_save(). */
void
places_confirm_saved(Places *places, const List *passed)
{
	pass(places, passed);
	ListCell *cell;
	foreach(cell, places->all)
		((Place *) lfirst(cell))->unsaved = false;
}
