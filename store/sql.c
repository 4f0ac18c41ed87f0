/*
 * Every query runs as the extension's owner, under a pinned search_path, and with its arguments as
 * parameters. Callers check the user's rights first.
 */
#include "compat.h"

#include "access/htup_details.h"
#include "utils/datum.h"
#include "utils/snapmgr.h"

#include "store/catalog.h"
#include "store/sql.h"

static void
execute(const SqlQuery *query, const NullableDatum *arguments)
{
	Datum values[SQL_MAX_ARGUMENTS];
	char nulls[SQL_MAX_ARGUMENTS];
	Oid types[SQL_MAX_ARGUMENTS];
	int count;

	for (count = 0; count < SQL_MAX_ARGUMENTS && OidIsValid(query->types[count]); count++)
	{
		types[count] = query->types[count];
		values[count] = arguments[count].value;
		nulls[count] = arguments[count].isnull ? 'n' : ' ';
	}
	SPIPlanPtr plan = SPI_prepare(query->text, count, types);
	int result =
		SPI_execute_snapshot(plan, values, nulls, query->sees_latest ? GetLatestSnapshot() : InvalidSnapshot,
							 InvalidSnapshot, false, true, 0);
	if (result < 0)
		elog(ERROR, "could not run \"%s\": %s", query->text, SPI_result_code_string(result));
}

static void
handle_rows(SqlRowHandler handle, void *argument)
{
	SPITupleTable *rows = SPI_tuptable;
	Datum *values = palloc(rows->tupdesc->natts * sizeof(Datum));
	bool *nulls = palloc(rows->tupdesc->natts * sizeof(bool));

	for (uint64 i = 0; i < rows->numvals; i++)
	{
		heap_deform_tuple(rows->vals[i], rows->tupdesc, values, nulls);
		handle(values, nulls, argument);
	}
}

/* After an error, the abort restores the user and the settings. */
void
sql_each(const SqlQuery *query, const NullableDatum *arguments, SqlRowHandler handle, void *argument)
{
	Oid owner = catalog_get()->owner;
	int settings_level = NewGUCNestLevel();
	Oid caller;
	int security;

	GetUserIdAndSecContext(&caller, &security);
	SetUserIdAndSecContext(owner, security | SECURITY_LOCAL_USERID_CHANGE);
	set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
					  0, false);
	SPI_connect();
	execute(query, arguments);
	if (SPI_tuptable != nullptr)
		handle_rows(handle, argument);
	SPI_finish();
	SetUserIdAndSecContext(caller, security);
	AtEOXact_GUC(true, settings_level);
}

typedef struct Collection
{
	MemoryContext memory;
	List *rows;
} Collection;

static void
collect_row(const Datum *values, const bool *nulls, void *argument)
{
	Collection *collection = argument;
	TupleDesc columns = SPI_tuptable->tupdesc;
	MemoryContext query = MemoryContextSwitchTo(collection->memory);
	NullableDatum *row = palloc(columns->natts * sizeof(NullableDatum));

	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		row[i] = nulls[i] ? SQL_NULL : SQL_ARGUMENT(datumCopy(values[i], column->attbyval, column->attlen));
	}
	collection->rows = lappend(collection->rows, row);
	MemoryContextSwitchTo(query);
}

/* For rows that the caller is to work on under its own rights. Each is an array of NullableDatum. */
List *
sql_rows(const SqlQuery *query, const NullableDatum *arguments)
{
	Collection collection = {CurrentMemoryContext};

	sql_each(query, arguments, collect_row, &collection);
	return collection.rows;
}

static void
keep_first_column(const Datum *values, const bool *nulls, void *argument)
{
	*(NullableDatum *) argument = (NullableDatum){values[0], nulls[0]};
}

/* For results of a type that is passed by value. NULL if there is no row. */
NullableDatum
sql_value(const SqlQuery *query, const NullableDatum *arguments)
{
	NullableDatum result = SQL_NULL;

	sql_each(query, arguments, keep_first_column, &result);
	return result;
}

NullableDatum
sql_run(const char *text)
{
	NullableDatum none[SQL_MAX_ARGUMENTS] = {};

	return sql_value(&(SqlQuery){.text = text}, none);
}
