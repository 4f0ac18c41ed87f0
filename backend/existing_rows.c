/*
 * A table's conditions, casts and operators are its owner's code. So they run as that owner and
 * restricted, as in REFRESH MATERIALIZED VIEW, whoever has asked.
 */
#include "compat.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "backend/existing_rows.h"

constexpr int FETCH_ROWS = 100;

char *
existing_rows_column_list(List *columns)
{
	StringInfo list = makeStringInfo();
	ListCell *cell;

	foreach(cell, columns)
		appendStringInfo(list, "%snew.%s", list->len > 0 ? ", " : "",
						 quote_identifier(((SourceColumn *) lfirst(cell))->name));
	return list->data;
}

void
existing_rows_report(Relation table, int64 count, bool is_done)
{
	const char *name = RelationGetRelationName(table);

	if (is_done)
		ereport(NOTICE, errmsg("emitted " INT64_FORMAT " existing rows of \"%s\"", count, name));
	else
		ereport(NOTICE, errmsg("emitted " INT64_FORMAT " rows of \"%s\" so far", count, name),
				table->rd_rel->reltuples > 0
					? errdetail("The table has about %.0f.", table->rd_rel->reltuples)
					: 0);
}

/* A NULL stands in for each dropped column, so that the others keep their numbers. */
static char *
query_text(const RowQuery *query)
{
	Relation table = query->table;
	StringInfo text = makeStringInfo();

	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);

		appendStringInfo(text, "%s%s", i > 0 ? ", " : "",
						 column->attisdropped ? "NULL" : quote_identifier(NameStr(column->attname)));
	}
	/* Partitions have their parent's triggers, and other children do not. */
	return psprintf("SELECT %s FROM %s%s AS new WHERE %s", text->data,
					table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ? "" : "ONLY ",
					quote_qualified_identifier(get_namespace_name(RelationGetNamespace(table)),
											   RelationGetRelationName(table)),
					query->clauses);
}

static int64
visit_all(const RowQuery *query, SourceRowVisitor visit, void *argument)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "outbox row", ALLOCSET_DEFAULT_SIZES);
	Portal cursor = SPI_cursor_open_with_args(nullptr, query_text(query), 0, nullptr, nullptr, nullptr, false,
											  CURSOR_OPT_NO_SCROLL);
	int64 count = 0;

	/* A cast written in PL/pgSQL can close any cursor by its name. */
	PinPortal(cursor);
	for (SPI_cursor_fetch(cursor, true, FETCH_ROWS); SPI_processed > 0;
		 SPI_cursor_fetch(cursor, true, FETCH_ROWS))
	{
		SPITupleTable *rows = SPI_tuptable;
		TupleTableSlot *row = MakeSingleTupleTableSlot(rows->tupdesc, &TTSOpsHeapTuple);
		MemoryContext caller = MemoryContextSwitchTo(memory);

		for (uint64 i = 0; i < rows->numvals; i++)
		{
			visit(ExecStoreHeapTuple(rows->vals[i], row, false), argument);
			MemoryContextReset(memory);
			if (++count % PROGRESS_ROWS == 0 && query->reports_progress)
				existing_rows_report(query->table, count, false);
		}
		MemoryContextSwitchTo(caller);
		ExecDropSingleTupleTableSlot(row);
		SPI_freetuptable(rows);
	}
	UnpinPortal(cursor);
	SPI_cursor_close(cursor);
	return count;
}

/* Returns the number of rows. After an error, the abort restores the user and the settings. */
int64
existing_rows_visit(const RowQuery *query, SourceRowVisitor visit, void *argument)
{
	if (IsolationUsesXactSnapshot())
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("existing rows can be emitted only at isolation level READ COMMITTED"),
				errdetail("An older snapshot could miss rows, or show stale ones."));
	Oid caller;
	int security;
	GetUserIdAndSecContext(&caller, &security);
	SetUserIdAndSecContext(query->table->rd_rel->relowner, security | SECURITY_RESTRICTED_OPERATION);
	int settings_level = NewGUCNestLevel();
	/* A policy that would hide rows then raises an error. */
	set_config_option("row_security", "off", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	SPI_connect();
	int64 count = visit_all(query, visit, argument);
	SPI_finish();
	AtEOXact_GUC(false, settings_level);
	SetUserIdAndSecContext(caller, security);
	if (query->reports_progress)
		existing_rows_report(query->table, count, true);
	return count;
}
