#include "compat.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "store/catalog.h"
#include "store/keyed_table.h"

KeyedTable
keyed_table_open(const char *name)
{
	/* Refuses a newer schema, and keeps an update out. */
	catalog_get();
	KeyedTable table = {table_open(catalog_relation(name), RowExclusiveLock), CreateExecutorState(),
						makeNode(ResultRelInfo)};
	InitResultRelInfo(table.target, table.relation, 0, nullptr, 0);
	ExecOpenIndices(table.target, true);
	return table;
}

void
keyed_table_close(KeyedTable *table)
{
	ExecResetTupleTable(table->executor->es_tupleTable, true);
	ExecCloseIndices(table->target);
	FreeExecutorState(table->executor);
	table_close(table->relation, NoLock);
}

TupleTableSlot *
keyed_table_new_row(KeyedTable *table)
{
	MemoryContext caller = MemoryContextSwitchTo(table->executor->es_query_cxt);
	TupleTableSlot *row = table_slot_create(table->relation, &table->executor->es_tupleTable);

	MemoryContextSwitchTo(caller);
	return row;
}

void
keyed_table_fill(TupleTableSlot *row, const Datum *values, int count)
{
	if (count != row->tts_tupleDescriptor->natts)
		elog(ERROR, "a table of outbox does not have the columns that this library expects");
	ExecClearTuple(row);
	memcpy(row->tts_values, values, count * sizeof(Datum));
	memset(row->tts_isnull, false, count * sizeof(bool));
	ExecStoreVirtualTuple(row);
}

static bool
is_visible_or_own(KeyedTable *table, ItemPointer place)
{
	TupleTableSlot *stored = keyed_table_new_row(table);
	bool is_null;

	return table_tuple_fetch_row_version(table->relation, place, GetTransactionSnapshot(), stored) ||
		   (table_tuple_fetch_row_version(table->relation, place, SnapshotAny, stored) &&
			TransactionIdIsCurrentTransactionId(
				DatumGetTransactionId(slot_getsysattr(stored, MinTransactionIdAttributeNumber, &is_null))));
}

bool
keyed_table_find(KeyedTable *table, TupleTableSlot *row, ItemPointer place)
{
	ItemPointerData own;

	ItemPointerSetInvalid(&own);
	if (ExecCheckIndexConstraints(table->target, row, table->executor, place, &own, NIL))
		return false;
	/* A transaction that keeps one snapshot must not act on a row that it cannot see. */
	if (IsolationUsesXactSnapshot() && !is_visible_or_own(table, place))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to a concurrent claim"));
	return true;
}

bool
keyed_table_index(KeyedTable *table, TupleTableSlot *stored_row)
{
	bool conflicts = false;

	ExecInsertIndexTuples(table->target, stored_row, table->executor, false, true, &conflicts, NIL, false);
	return !conflicts;
}

/* Rivals wait for the token, and not for the transaction, so a row that is taken back deadlocks nobody. */
bool
keyed_table_insert(KeyedTable *table, TupleTableSlot *row)
{
	TransactionId transaction = GetCurrentTransactionId();
	uint32 token = SpeculativeInsertionLockAcquire(transaction);

	table_tuple_insert_speculative(table->relation, row, GetCurrentCommandId(true), 0, nullptr, token);
	bool stays = keyed_table_index(table, row);
	table_tuple_complete_speculative(table->relation, row, token, stays);
	SpeculativeInsertionLockRelease(transaction);
	return stays;
}
