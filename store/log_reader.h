/* Reads the ring's segments and the loose table as one stream, in the order of positions. */
#ifndef OUTBOX_LOG_READER_H
#define OUTBOX_LOG_READER_H

#include "store/cursors.h"
#include "store/row_scan.h"

constexpr int LOG_STREAMS = RING_SEGMENTS - SEGMENT_LOOSE;

typedef struct LogReader
{
	RowScan scans[LOG_STREAMS];
	RowScan *live[LOG_STREAMS]; /* those that stand on a row */
	int live_count;
	RowScan *current;
} LogReader;

extern void log_reader_open(LogReader *reader, Snapshot snapshot, int64 after, int64 loose_after, int64 upto);
[[nodiscard]] extern bool log_reader_next(LogReader *reader, EventRow *row);
extern void log_reader_close(LogReader *reader);
extern bool log_reader_is_unsent(EventRow row, const Cursors *cursors);

#endif
