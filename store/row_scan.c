#include "compat.h"

#include "access/table.h"
#include "access/tableam.h"
#include "utils/fmgroids.h"

#include "store/row_scan.h"

void
row_scan_open(RowScan *scan, Oid table, Oid index, Snapshot snapshot, int key_count)
{
	scan->table = table_open(table, AccessShareLock);
	scan->index = index_open(index, AccessShareLock);
	scan->scan = index_beginscan(scan->table, scan->index, snapshot, nullptr, key_count, 0);
	scan->slot = table_slot_create(scan->table, nullptr);
}

void
row_scan_seek(RowScan *scan, ScanKey keys)
{
	index_rescan(scan->scan, keys, scan->scan->numberOfKeys, nullptr, 0);
}

bool
row_scan_next(RowScan *scan, ScanDirection direction)
{
	if (!index_getnext_slot(scan->scan, direction, scan->slot))
		return false;
	slot_getsomeattrs(scan->slot, COLUMN_POSITION + 1);
	scan->position = DatumGetInt64(scan->slot->tts_values[COLUMN_POSITION]);
	return true;
}

/* Valid until the scan moves. */
EventRow
row_scan_row(RowScan *scan)
{
	slot_getallattrs(scan->slot);
	return (EventRow){scan->slot->tts_values, scan->slot->tts_isnull};
}

/* Unlocks at once, so that a caller's long transaction does not keep a segment from expiring. */
void
row_scan_close(RowScan *scan)
{
	ExecDropSingleTupleTableSlot(scan->slot);
	index_endscan(scan->scan);
	index_close(scan->index, AccessShareLock);
	table_close(scan->table, AccessShareLock);
}

/* A condition on a bigint or timestamptz column. */
void
row_scan_key(ScanKey key, int index_column, StrategyNumber strategy, int64 value)
{
	static const RegProcedure operators[] = {
		[BTLessStrategyNumber] = F_INT8LT,	  [BTLessEqualStrategyNumber] = F_INT8LE,
		[BTEqualStrategyNumber] = F_INT8EQ,	  [BTGreaterEqualStrategyNumber] = F_INT8GE,
		[BTGreaterStrategyNumber] = F_INT8GT,
	};

	ScanKeyInit(key, (AttrNumber) index_column, strategy, operators[strategy], Int64GetDatum(value));
}

void
row_scan_seek_range(RowScan *scan, int64 after, int64 upto)
{
	ScanKeyData keys[2];

	row_scan_key(&keys[0], 1, BTGreaterStrategyNumber, after);
	row_scan_key(&keys[1], 1, BTLessEqualStrategyNumber, upto);
	row_scan_seek(scan, keys);
}

void
row_scan_open_range(RowScan *scan, int segment, Snapshot snapshot, int64 after, int64 upto)
{
	const LogTable *table = catalog_table(catalog_get(), segment);

	row_scan_open(scan, table->table, table->by_position, snapshot, 2);
	row_scan_seek_range(scan, after, upto);
}
