#include "compat.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "utils/snapmgr.h"

#include "store/keyed_table.h"
#include "store/versions.h"

typedef enum VersionColumn
{
	VERSION_AGGREGATE,
	VERSION_HANDLER,
	VERSION_NUMBER
} VersionColumn;

/* Versions only grow, so this needs no lock. */
static bool
is_stale(KeyedTable *table, ItemPointer place, TupleTableSlot *stored, int64 version)
{
	bool is_null;

	return table_tuple_fetch_row_version(table->relation, place, SnapshotAny, stored) &&
		   DatumGetInt64(slot_getattr(stored, VERSION_NUMBER + 1, &is_null)) >= version;
}

/* False if a rival has changed the stored row first. */
static bool
replace(KeyedTable *table, ItemPointer place, TupleTableSlot *stored, TupleTableSlot *row)
{
	/* This command may have written it. */
	CommandCounterIncrement();
	table->executor->es_snapshot = GetActiveSnapshot();
	TM_FailureData failure;
	TM_Result result =
		table_tuple_lock(table->relation, place, GetActiveSnapshot(), stored, GetCurrentCommandId(true),
						 LockTupleNoKeyExclusive, LockWaitBlock, 0, &failure);
	if (result == TM_Updated || result == TM_Deleted)
		return false;
	if (result != TM_Ok)
		elog(ERROR, "could not lock a row of outbox.versions: %d", result);
	ExecSimpleRelationUpdate(table->target, table->executor, nullptr, stored, row);
	return true;
}

static bool
advance(KeyedTable *table, Datum aggregate, Datum handler, int64 version)
{
	Datum values[] = {[VERSION_AGGREGATE] = aggregate,
					  [VERSION_HANDLER] = handler,
					  [VERSION_NUMBER] = Int64GetDatum(version)};
	TupleTableSlot *row = keyed_table_new_row(table);
	TupleTableSlot *stored = keyed_table_new_row(table);

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		keyed_table_fill(row, values, lengthof(values));
		ItemPointerData place;
		bool found = keyed_table_find(table, row, &place);
		if (found && is_stale(table, &place, stored, version))
			return false;
		if (found ? replace(table, &place, stored, row) : keyed_table_insert(table, row))
			return true;
	}
}

bool
versions_advance(Datum aggregate, Datum handler, int64 version)
{
	KeyedTable table = keyed_table_open("versions");
	bool is_newer = advance(&table, aggregate, handler, version);

	keyed_table_close(&table);
	return is_newer;
}
