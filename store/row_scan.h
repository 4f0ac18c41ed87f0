/* An index scan over one table of the log, which yields EventRows. */
#ifndef OUTBOX_ROW_SCAN_H
#define OUTBOX_ROW_SCAN_H

#include "access/genam.h"
#include "access/skey.h"
#include "executor/tuptable.h"

#include "store/catalog.h"

typedef struct RowScan
{
	Relation table;
	Relation index;
	IndexScanDesc scan;
	TupleTableSlot *slot;
	int64 position; /* of the current row */
} RowScan;

extern void row_scan_open(RowScan *scan, Oid table, Oid index, Snapshot snapshot, int key_count);
extern void row_scan_seek(RowScan *scan, ScanKey keys);
[[nodiscard]] extern bool row_scan_next(RowScan *scan, ScanDirection direction);
extern EventRow row_scan_row(RowScan *scan);
extern void row_scan_close(RowScan *scan);

extern void row_scan_key(ScanKey key, int index_column, StrategyNumber strategy, int64 value);
extern void row_scan_open_range(RowScan *scan, int segment, Snapshot snapshot, int64 after, int64 upto);
extern void row_scan_seek_range(RowScan *scan, int64 after, int64 upto);

#endif
