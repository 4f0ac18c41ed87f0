#include "compat.h"

#include "store/log_reader.h"

/* A prepared transaction's rows can appear behind the cursor, so loose rows have their own start. */
void
log_reader_open(LogReader *reader, Snapshot snapshot, int64 after, int64 loose_after, int64 upto)
{
	reader->live_count = 0;
	reader->current = nullptr;
	for (int segment = SEGMENT_LOOSE; segment < RING_SEGMENTS; segment++)
	{
		RowScan *scan = &reader->scans[segment - SEGMENT_LOOSE];

		row_scan_open_range(scan, segment, snapshot, segment == SEGMENT_LOOSE ? loose_after : after, upto);
		if (row_scan_next(scan, ForwardScanDirection))
			reader->live[reader->live_count++] = scan;
	}
}

/* The current scan is kept first in `live`. */
bool
log_reader_next(LogReader *reader, EventRow *row)
{
	RowScan **live = reader->live;

	if (reader->current != nullptr && !row_scan_next(reader->current, ForwardScanDirection))
		live[0] = live[--reader->live_count];
	reader->current = nullptr;
	if (reader->live_count == 0)
		return false;

	for (int i = 1; i < reader->live_count; i++)
		if (live[i]->position < live[0]->position)
		{
			RowScan *earlier = live[i];

			live[i] = live[0];
			live[0] = earlier;
		}
	reader->current = live[0];
	*row = row_scan_row(reader->current);
	return true;
}

void
log_reader_close(LogReader *reader)
{
	for (int i = 0; i < LOG_STREAMS; i++)
		row_scan_close(&reader->scans[i]);
}

/* The view outbox._unsent says the same to SQL. */
bool
log_reader_is_unsent(EventRow row, const Cursors *cursors)
{
	if (DatumGetInt16(row.values[COLUMN_SEGMENT]) == SEGMENT_LOOSE)
		return true;
	if (!row.nulls[COLUMN_STATE])
		return false;
	const Cursor *cursor = cursors_find(cursors, event_row_int64(row, COLUMN_ORIGIN));
	return cursor == nullptr || event_row_int64(row, COLUMN_POSITION) > cursor->position;
}
