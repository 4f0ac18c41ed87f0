#include "compat.h"

#include "access/table.h"
#include "access/tableam.h"

#include "store/catalog.h"
#include "store/cursors.h"

Cursors *
cursors_read(Snapshot snapshot)
{
	Relation table = table_open(catalog_get()->cursors, AccessShareLock);
	TableScanDesc scan = table_beginscan(table, snapshot, 0, nullptr);
	TupleTableSlot *row = table_slot_create(table, nullptr);
	Cursors *cursors = palloc0(sizeof(Cursors));

	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		slot_getsomeattrs(row, CURSOR_POSITION + 1);
		Cursor cursor;
		cursor.origin = DatumGetInt64(row->tts_values[CURSOR_ORIGIN]);
		cursor.position = DatumGetInt64(row->tts_values[CURSOR_POSITION]);
		cursors = repalloc(cursors, sizeof(Cursors) + (cursors->count + 1) * sizeof(Cursor));
		cursors->lowest = cursors->count == 0 ? cursor.position : Min(cursors->lowest, cursor.position);
		cursors->each[cursors->count++] = cursor;
	}
	ExecDropSingleTupleTableSlot(row);
	table_endscan(scan);
	table_close(table, AccessShareLock);
	return cursors;
}

const Cursor *
cursors_find(const Cursors *cursors, int64 origin)
{
	for (int i = 0; i < cursors->count; i++)
		if (cursors->each[i].origin == origin)
			return &cursors->each[i];
	return nullptr;
}
