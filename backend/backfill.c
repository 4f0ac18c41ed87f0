/*
 * Emits a captured table's rows while writers go on, one range of keys in each transaction. A row stays
 * locked until its event has committed, so no stale row can follow a newer change.
 *
 * A batch never waits for a row while it holds others, which could deadlock with a writer. It starts
 * over at half the size, and waits only once it is down to one key.
 */
#include "compat.h"

#include "access/table.h"
#include "executor/spi.h"
#include "tcop/pquery.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "backend/argument.h"
#include "backend/capture.h"
#include "backend/condition.h"
#include "backend/existing_rows.h"
#include "backend/sql_function.h"
#include "store/attempt.h"

typedef struct Batch
{
	Relation table;
	CapturePlan *plan;
	const char *condition;
	int size;
	List *after; /* a key, as the text of its columns; NIL for none */
	List *upto;	 /* NIL for the last batch */
	int64 emitted;
	MemoryContext memory;
} Batch;

/* Untyped literals take the types and collations of the key's columns. */
static char *
compare_key(const Batch *batch, const char *comparison, List *key)
{
	StringInfo literals = makeStringInfo();

	if (key == NIL)
		return "true";
	ListCell *cell;
	foreach(cell, key)
		appendStringInfo(literals, "%s%s", literals->len > 0 ? ", " : "", quote_literal_cstr(lfirst(cell)));
	return psprintf("(%s) %s (%s)", existing_rows_column_list(batch->plan->key_columns), comparison,
					literals->data);
}

static void
keep_key(SourceRow row, void *argument)
{
	Batch *batch = argument;
	MemoryContext caller = MemoryContextSwitchTo(batch->memory);
	ListCell *cell;

	foreach(cell, batch->plan->key_columns)
	{
		SourceColumn *column = lfirst(cell);

		batch->upto = lappend(batch->upto,
							  TextDatumGetCString(cell_text(&column->type, helper_read(row, column).value)));
	}
	MemoryContextSwitchTo(caller);
}

/* The end is found without locks, since a locking read can return a row whose key has just moved far ahead.
 */
static void
emit_batch(void *argument)
{
	Batch *batch = argument;
	const char *key = existing_rows_column_list(batch->plan->key_columns);
	const char *start = compare_key(batch, ">", batch->after);
	RowQuery query = {batch->table,
					  psprintf("%s ORDER BY %s OFFSET %d LIMIT 1", start, key, batch->size - 1)};

	existing_rows_visit(&query, keep_key, batch);
	query.clauses =
		psprintf("%s AND %s AND %s ORDER BY %s FOR SHARE %s", start, compare_key(batch, "<=", batch->upto),
				 batch->condition, key, batch->size > 1 ? "NOWAIT" : "");
	batch->emitted = existing_rows_visit(&query, capture_existing_row, batch->plan);
}

static bool
met_a_writer(int sqlstate)
{
	return sqlstate == ERRCODE_LOCK_NOT_AVAILABLE || sqlstate == ERRCODE_T_R_SERIALIZATION_FAILURE;
}

static void
require_full_key(Relation table, List *key_columns)
{
	bool is_full = key_columns != NIL;
	ListCell *cell;

	foreach(cell, key_columns)
		is_full &=
			TupleDescAttr(RelationGetDescr(table), ((SourceColumn *) lfirst(cell))->number - 1)->attnotnull;
	if (!is_full)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("a backfill in batches needs key columns that are NOT NULL"),
				errhint("Use outbox.capture(..., backfill => true)."));
}

/* Anew in each transaction, since the table or the caller's rights may have changed. */
static void
open_batch(Batch *batch, Oid table)
{
	batch->table = helper_open_table(table, RowShareLock);
	Jsonb *options = helper_installed_options(&capture_helper, batch->table);
	if (options == nullptr)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" is not captured", RelationGetRelationName(batch->table)),
				errhint("Run outbox.capture() first."));
	helper_require_topics(&capture_helper, options);
	batch->plan = capture_helper.plan(options, batch->table);
	batch->condition = condition_enclosed(options_text(options, "condition"));
	require_full_key(batch->table, batch->plan->key_columns);
}

static void
check_call(FunctionCallInfo fcinfo)
{
	argument_required(fcinfo, 0, "tbl");
	argument_required(fcinfo, 1, "batch_size");
	if (PG_GETARG_INT32(1) < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("batch_size must be at least 1"));
	if (fcinfo->context == nullptr || !IsA(fcinfo->context, CallContext) ||
		((CallContext *) fcinfo->context)->atomic)
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("outbox.backfill() cannot run inside a transaction block"),
				errhint("It commits after each batch. Or use outbox.capture(..., backfill => true)."));
}

/* Returns the batch that follows, whose size is 0 at the end. */
static Batch
run_batch(Batch batch, Oid table, int most, int64 *total)
{
	Batch next = {.size = Max(batch.size / 2, 1), .after = batch.after};

	open_batch(&batch, table);
	ErrorData *conflict = attempt(emit_batch, &batch, met_a_writer);
	if (conflict == nullptr)
	{
		bool is_last = batch.upto == NIL;

		*total += batch.emitted;
		if (is_last || *total % PROGRESS_ROWS < batch.emitted)
			existing_rows_report(batch.table, *total, is_last);
		next = (Batch){.size = is_last ? 0 : (int) Min((int64) batch.size * 2, most), .after = batch.upto};
	}
	else if (batch.size == 1 && conflict->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
		ReThrowError(conflict); /* the caller's own lock_timeout */
	table_close(batch.table, NoLock);
	return next;
}

/* Frees all that the last batch used, but for the key at which the next one starts. */
static void
renew_memory(Batch *batch, MemoryContext parent)
{
	MemoryContext used = CurrentMemoryContext;

	batch->memory = AllocSetContextCreate(parent, "outbox backfill", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(batch->memory);
	batch->after = list_copy(batch->after);
	ListCell *cell;
	foreach(cell, batch->after)
		lfirst(cell) = pstrdup(lfirst(cell));
	if (used != parent)
		MemoryContextDelete(used);
}

SQL_FUNCTION(outbox_backfill);

Datum
outbox_backfill(PG_FUNCTION_ARGS)
{
	Batch batch = {.size = PG_GETARG_INT32(1)};
	int64 total = 0;

	check_call(fcinfo);
	SPI_connect_ext(SPI_OPT_NONATOMIC);
	MemoryContext lasting = CurrentMemoryContext;
	while (batch.size > 0)
	{
		CHECK_FOR_INTERRUPTS();
		renew_memory(&batch, lasting);
		EnsurePortalSnapshotExists();
		batch = run_batch(batch, PG_GETARG_OID(0), PG_GETARG_INT32(1), &total);
		SPI_commit();
		SPI_start_transaction();
	}
	SPI_finish();
	PG_RETURN_VOID();
}
