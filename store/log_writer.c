#include "compat.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "store/log_writer.h"
#include "store/row_scan.h"
#include "store/shared.h"
#include "store/tickets.h"

struct LogWriter
{
	Relation table;
	EState *executor;
	ResultRelInfo *target;
	BulkInsertState bulk;
	TupleTableSlot *slots[LOG_WRITER_BATCH];
	int slot_count;
	int64 next_position;
	int64 origin;
	int16 segment;
	Oid turn; /* the table on which a lock stands in for shared memory */
};

/* Keeps new tickets above all that is stored, committed or not, whatever the clock says. */
void
log_writer_seed_tickets(void)
{
	tickets_stay_above(catalog_get()->highest_cursor);
	for (int segment = SEGMENT_PARKED; segment < RING_SEGMENTS; segment++)
	{
		RowScan scan;

		row_scan_open_range(&scan, segment, SnapshotAny, tickets_last(), PG_INT64_MAX);
		if (row_scan_next(&scan, BackwardScanDirection))
			tickets_stay_above(scan.position);
		row_scan_close(&scan);
	}
}

static void
seed_tickets_if_in_doubt(const Catalog *catalog)
{
	static uint64 seeded_version;
	uint64 version = catalog->version;

	if (shared == nullptr || catalog->restored || seeded_version != version)
		log_writer_seed_tickets();
	seeded_version = version;
}

/*
 * Prepared rows surface long after their tickets, so they go where the relay looks every time.
 * So do a restored copy's, which a subscription could otherwise truncate with its source's segment.
 */
static int16
choose_segment(const Catalog *catalog, bool preparing)
{
	if (preparing || catalog->restored)
		return SEGMENT_LOOSE;
	return catalog->open_segment;
}

LogWriter *
log_writer_open(int64 count, bool preparing)
{
	const Catalog *catalog = catalog_get();
	LogWriter *writer = palloc0(sizeof(LogWriter));

	writer->origin = catalog->origin;
	writer->segment = choose_segment(catalog, preparing);
	writer->table = table_open(catalog_table(catalog, writer->segment)->table, RowExclusiveLock);
	writer->executor = CreateExecutorState();
	writer->target = makeNode(ResultRelInfo);
	InitResultRelInfo(writer->target, writer->table, 0, nullptr, 0);
	ExecOpenIndices(writer->target, false);
	if (count > LOG_WRITER_BATCH)
		writer->bulk = GetBulkInsertState();

	if (shared == nullptr)
	{
		writer->turn = catalog->cursors;
		LockDatabaseObject(RelationRelationId, writer->turn, 0, ExclusiveLock);
	}
	seed_tickets_if_in_doubt(catalog);
	/* Only now, with every lock in hand: the relay waits for whoever holds tickets. */
	writer->next_position = tickets_draw(count);
	return writer;
}

void
log_writer_append(LogWriter *writer, HeapTupleData *tuples, int count)
{
	while (writer->slot_count < count)
		writer->slots[writer->slot_count++] =
			MakeSingleTupleTableSlot(catalog_get()->columns, &TTSOpsHeapTuple);
	for (int i = 0; i < count; i++)
	{
		event_row_place(&tuples[i], writer->next_position++, writer->origin, writer->segment);
		ExecStoreHeapTuple(&tuples[i], writer->slots[i], false);
	}

	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(writer->executor));
	table_multi_insert(writer->table, writer->slots, count, GetCurrentCommandId(true), 0, writer->bulk);
	for (int i = 0; i < count; i++)
	{
		ExecInsertIndexTuples(writer->target, writer->slots[i], writer->executor, false, false, nullptr, NIL,
							  false);
		ExecClearTuple(writer->slots[i]);
	}
	MemoryContextSwitchTo(caller);
	ResetPerTupleExprContext(writer->executor);
}

void
log_writer_close(LogWriter *writer)
{
	if (OidIsValid(writer->turn))
		UnlockDatabaseObject(RelationRelationId, writer->turn, 0, ExclusiveLock);
	if (writer->bulk != nullptr)
		FreeBulkInsertState(writer->bulk);
	ExecCloseIndices(writer->target);
	FreeExecutorState(writer->executor);
	table_close(writer->table, NoLock);
}
