/* A row keeps the record as it came, so that a retry reads it again and a mended registry helps. */
#include "compat.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "bgworker/consumer/held.h"
#include "store/sql.h"

constexpr int LONGEST_ERROR = 2000;
/* A row can be many times as large as its record. */
constexpr int MOST_BYTES_TO_STORE = 1024 * 1024;

/* Of outbox._due_held(). */
typedef enum DueColumn
{
	DUE_POSITION,
	DUE_DISCARDED,
	DUE_TOPIC,
	DUE_PARTITION,
	DUE_OFFSET,
	DUE_CREATED_AT,
	DUE_KEY,
	DUE_VALUE,
	DUE_HEADERS
} DueColumn;

typedef struct Reading
{
	MemoryContext memory;
	List *arrivals;
} Reading;

static void
append(ArrayBuildState *array, NullableDatum element)
{
	accumArrayResult(array, element.value, element.isnull, array->element_type, CurrentMemoryContext);
}

static NullableDatum
finish(ArrayBuildState *array)
{
	return SQL_ARGUMENT(makeArrayResult(array, CurrentMemoryContext));
}

static void
block(const Datum *row, const bool *nulls, void *arrivals)
{
	((Arrival *) list_nth(arrivals, DatumGetInt32(row[0]) - 1))->blocked = true;
}

void
held_mark_blocked(const char *subscription, List *arrivals)
{
	static const SqlQuery query = {"SELECT * FROM outbox._held_among($1, $2)", {TEXTOID, INT8ARRAYOID}};
	ArrayBuildState *lanes = initArrayResult(INT8OID, CurrentMemoryContext, true);
	ListCell *cell;

	foreach(cell, arrivals)
		append(lanes, arrival_lane(lfirst(cell)));
	sql_each(&query, (NullableDatum[]){SQL_ARGUMENT(CStringGetTextDatum(subscription)), finish(lanes)}, block,
			 arrivals);
}

static Bytes
copy_bytes(Datum value, bool is_null)
{
	return is_null ? NO_BYTES : bytes_of_varlena(PointerGetDatum(PG_DETOAST_DATUM_COPY(value)));
}

static void
read_headers(Datum names_and_values, Record *record)
{
	Datum *items;
	bool *nulls;
	int count;

	deconstruct_array(DatumGetArrayTypeP(names_and_values), BYTEAOID, -1, false, TYPALIGN_INT, &items, &nulls,
					  &count);
	record->headers = palloc(count / 2 * sizeof(Header));
	for (int i = 0; i + 1 < count; i += 2)
		record->headers[record->header_count++] =
			(Header){copy_bytes(items[i], nulls[i]), copy_bytes(items[i + 1], nulls[i + 1])};
}

static void
read_row(const Datum *row, const bool *nulls, void *argument)
{
	Reading *reading = argument;
	MemoryContext caller = MemoryContextSwitchTo(reading->memory);
	Arrival *arrival = palloc(sizeof(Arrival));

	*arrival = (Arrival){
		.topic = TextDatumGetCString(row[DUE_TOPIC]),
		.partition = DatumGetInt32(row[DUE_PARTITION]),
		.offset = DatumGetInt64(row[DUE_OFFSET]),
		.created_at = {row[DUE_CREATED_AT], nulls[DUE_CREATED_AT]},
		.record = {.key = copy_bytes(row[DUE_KEY], nulls[DUE_KEY]),
				   .value = copy_bytes(row[DUE_VALUE], nulls[DUE_VALUE])},
		.position = DatumGetInt64(row[DUE_POSITION]),
		.discarded = DatumGetBool(row[DUE_DISCARDED]),
	};
	read_headers(row[DUE_HEADERS], &arrival->record);
	reading->arrivals = lappend(reading->arrivals, arrival);
	MemoryContextSwitchTo(caller);
}

List *
held_read_due(const char *subscription, int most)
{
	static const SqlQuery query = {"SELECT * FROM outbox._due_held($1, $2)", {TEXTOID, INT4OID}};
	Reading reading = {CurrentMemoryContext, NIL};

	sql_each(
		&query,
		(NullableDatum[]){SQL_ARGUMENT(CStringGetTextDatum(subscription)), SQL_ARGUMENT(Int32GetDatum(most))},
		read_row, &reading);
	return reading.arrivals;
}

static NullableDatum
headers_of(const Record *record)
{
	ArrayBuildState *names_and_values = initArrayResult(BYTEAOID, CurrentMemoryContext, false);

	for (int i = 0; i < record->header_count; i++)
	{
		append(names_and_values, arrival_bytes(record->headers[i].name));
		append(names_and_values, arrival_bytes(record->headers[i].value));
	}
	return finish(names_and_values);
}

static NullableDatum
text_of_error(const ErrorData *error)
{
	const char *text = error->message != nullptr ? error->message : "";
	int length = pg_encoding_verifymbstr(GetDatabaseEncoding(), text, (int) strnlen(text, LONGEST_ERROR));

	return arrival_bytes((Bytes){text, length});
}

/* An outbox._holding. */
static HeapTuple
holding_of(const Arrival *arrival, Datum row, TupleDesc type)
{
	const ErrorData *error = arrival->error;
	NullableDatum fields[] = {
		{Int64GetDatum(arrival->position), arrival->position == 0},
		arrival_lane(arrival),
		SQL_ARGUMENT(row),
		arrival_bytes(arrival->record.key),
		arrival_bytes(arrival->record.value),
		headers_of(&arrival->record),
		error ? SQL_ARGUMENT(CStringGetTextDatum(unpack_sql_state(error->sqlerrcode))) : SQL_NULL,
		error ? text_of_error(error) : SQL_NULL,
	};

	return arrival_form_tuple(type, fields, lengthof(fields));
}

/* One with an error spends an attempt; one without waits behind its lane. */
void
held_store(const char *subscription, const List *arrivals, Datum (*as_row)(const Arrival *))
{
	TupleDesc type = arrival_type("_holding");
	SqlQuery query = {"SELECT outbox._hold($1, $2)", {TEXTOID, get_array_type(type->tdtypeid)}};
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "outbox holding", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);

	for (int next = 0; next < list_length(arrivals); MemoryContextReset(memory))
	{
		ArrayBuildState *holdings = initArrayResult(type->tdtypeid, memory, false);

		for (Size bytes = 0; bytes < MOST_BYTES_TO_STORE && next < list_length(arrivals); next++)
		{
			const Arrival *arrival = list_nth(arrivals, next);
			HeapTuple holding = holding_of(arrival, as_row(arrival), type);

			append(holdings, SQL_ARGUMENT(HeapTupleGetDatum(holding)));
			bytes += holding->t_len;
		}
		sql_value(&query,
				  (NullableDatum[]){SQL_ARGUMENT(CStringGetTextDatum(subscription)), finish(holdings)});
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}

void
held_release(const char *subscription, const List *arrivals)
{
	static const SqlQuery query = {"SELECT outbox._release_held($1, $2)", {TEXTOID, INT8ARRAYOID}};
	ArrayBuildState *positions = initArrayResult(INT8OID, CurrentMemoryContext, true);
	ListCell *cell;

	foreach(cell, arrivals)
		append(positions, SQL_ARGUMENT(Int64GetDatum(((Arrival *) lfirst(cell))->position)));
	sql_value(&query, (NullableDatum[]){SQL_ARGUMENT(CStringGetTextDatum(subscription)), finish(positions)});
}
