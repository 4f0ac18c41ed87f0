/*
 * A small backlog is counted. While one cannot move, the relay counts it bit by bit into a tally,
 * so that it stays exact at any size. What is left is estimated from the pages that it fills.
 */
#include "compat.h"

#include "storage/bufmgr.h"
#include "utils/timestamp.h"

#include "store/backlog.h"
#include "store/log_reader.h"

constexpr int ROWS_PER_COUNT = 10000;

/* The tally, if it still describes the rows after these cursors; otherwise an empty one. */
static Tally
current_tally(Database *database, const Cursors *cursors)
{
	Tally empty = {.from = cursors->lowest, .upto = cursors->lowest};

	if (database == nullptr)
		return empty;
	empty.generation = shared_read(database, SIGNAL_CHANGE);
	SpinLockAcquire(&database->mutex);
	Tally tally = database->tally;
	SpinLockRelease(&database->mutex);
	return tally.generation == empty.generation && tally.from == empty.from && tally.upto > tally.from
			   ? tally
			   : empty;
}

/* Adds the reader's next rows to the tally. False if more remain. */
static bool
count_rows(LogReader *reader, const Cursors *cursors, Tally *tally)
{
	EventRow row;

	for (int rows = 0; rows < ROWS_PER_COUNT; rows++)
	{
		if (!log_reader_next(reader, &row))
			return true;
		tally->upto = Max(tally->upto, reader->current->position);
		if (log_reader_is_unsent(row, cursors))
		{
			tally->events++;
			tally->bytes += event_row_int32(row, COLUMN_SIZE, 0);
		}
	}
	return false;
}

void
backlog_store_tally(Database *database, Tally tally)
{
	SpinLockAcquire(&database->mutex);
	database->tally = tally;
	SpinLockRelease(&database->mutex);
}

/* For the relay. True once the tally has reached the horizon. */
bool
backlog_extend_tally(Database *database, Snapshot snapshot, int64 horizon, Tally *tally)
{
	Cursors *cursors = cursors_read(snapshot);

	*tally = current_tally(database, cursors);
	if (tally->id == 0)
		tally->id = GetCurrentTimestamp();
	LogReader reader;
	log_reader_open(&reader, snapshot, tally->upto, PG_INT64_MAX, horizon);
	bool complete = count_rows(&reader, cursors, tally);
	log_reader_close(&reader);
	backlog_store_tally(database, *tally);
	return complete;
}

/* 0 if there is none. */
int64
backlog_current_tally(Snapshot snapshot)
{
	return current_tally(shared_own_database(), cursors_read(snapshot)).id;
}

/* Rows are appended in about the order of their positions. */
static int64
pages_left(const LogReader *reader)
{
	int64 pages = 0;

	for (int i = 0; i < reader->live_count; i++)
		pages += (int64) RelationGetNumberOfBlocks(reader->live[i]->table) -
				 ItemPointerGetBlockNumber(&reader->live[i]->slot->tts_tid);
	return pages;
}

static TimestampTz
oldest_unsent(Snapshot snapshot, const Cursors *cursors)
{
	TimestampTz oldest = GetCurrentTimestamp();
	LogReader reader;

	log_reader_open(&reader, snapshot, cursors->lowest, 0, PG_INT64_MAX);
	EventRow row;
	for (int rows = 0; rows < ROWS_PER_COUNT && log_reader_next(&reader, &row); rows++)
	{
		oldest = DatumGetTimestampTz(row.values[COLUMN_CREATED_AT]);
		if (log_reader_is_unsent(row, cursors))
			break;
	}
	log_reader_close(&reader);
	return oldest;
}

Backlog
backlog_measure(Snapshot snapshot)
{
	Cursors *cursors = cursors_read(snapshot);
	Tally known = current_tally(shared_own_database(), cursors);
	Tally counted = {};
	double scale = 1;
	LogReader reader;

	log_reader_open(&reader, snapshot, known.upto, 0, PG_INT64_MAX);
	int64 pages = pages_left(&reader);
	if (!count_rows(&reader, cursors, &counted))
		scale = Max(1, (double) pages / (double) Max(1, pages - pages_left(&reader)));
	log_reader_close(&reader);

	return (Backlog){
		.events = known.events + (int64) (scale * (double) counted.events),
		.bytes = known.bytes + (int64) (scale * (double) counted.bytes),
		.oldest = oldest_unsent(snapshot, cursors),
	};
}

/* Those that an operator has given up stay in the table until the relay removes them. */
static int64
first_parked(Snapshot snapshot, int64 after, int64 upto)
{
	int64 first = PG_INT64_MAX;
	RowScan scan;

	row_scan_open_range(&scan, SEGMENT_PARKED, snapshot, after, upto);
	while (first == PG_INT64_MAX && row_scan_next(&scan, ForwardScanDirection))
	{
		Bytes state = event_row_bytes(row_scan_row(&scan), COLUMN_STATE);

		CHECK_FOR_INTERRUPTS();
		if (!bytes_equal(state, bytes_of_string("discarded")) &&
			!bytes_equal(state, bytes_of_string("erased")))
			first = scan.position;
	}
	row_scan_close(&scan);
	return first;
}

/* The lowest position in (after, upto] that is neither published nor discarded, or PG_INT64_MAX. */
int64
backlog_first_unsent(Snapshot snapshot, int64 after, int64 upto)
{
	Cursors *cursors = cursors_read(snapshot);
	int64 parked = first_parked(snapshot, after, upto);
	int64 first = PG_INT64_MAX;
	LogReader reader;

	log_reader_open(&reader, snapshot, Max(after, cursors->lowest), after, upto);
	EventRow row;
	while (first == PG_INT64_MAX && log_reader_next(&reader, &row))
	{
		CHECK_FOR_INTERRUPTS();
		if (log_reader_is_unsent(row, cursors))
			first = reader.current->position;
	}
	log_reader_close(&reader);
	return Min(first, parked);
}
