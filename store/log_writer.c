#include "compat.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "store/log_writer.h"
#include "store/position_index.h"
#include "store/row_scan.h"
#include "store/shared.h"
#include "store/tickets.h"

struct LogWriter
{
	Relation table;
	Relation by_position;
	EState *executor; /* NULL unless an operator has added an index */
	ResultRelInfo *target;
	BulkInsertState bulk;
	MemoryContext batch_memory;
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

	if (shared == NULL || catalog->restored || seeded_version != version)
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

static void
open_indexes(LogWriter *writer)
{
	Oid by_position = catalog_table(catalog_get(), writer->segment)->by_position;

	writer->by_position = index_open(by_position, RowExclusiveLock);
	if (list_length(RelationGetIndexList(writer->table)) == 1)
		return;
	writer->executor = CreateExecutorState();
	writer->target = makeNode(ResultRelInfo);
	InitResultRelInfo(writer->target, writer->table, 0, NULL, 0);
	ExecOpenIndices(writer->target, false);
	/* The executor serves only the others. */
	for (int i = 0; i < writer->target->ri_NumIndices; i++)
		if (RelationGetRelid(writer->target->ri_IndexRelationDescs[i]) == by_position)
			writer->target->ri_IndexRelationInfo[i]->ii_ReadyForInserts = false;
}

static void
insert_into_indexes(LogWriter *writer, int count)
{
	position_index_insert(writer->by_position, writer->table, writer->slots, count, writer->next_position);
	if (writer->executor == NULL)
		return;
	for (int i = 0; i < count; i++)
		ExecInsertIndexTuples(writer->target, writer->slots[i], writer->executor, false, false, NULL, NIL,
							  false);
	ResetPerTupleExprContext(writer->executor);
}

static void
close_indexes(LogWriter *writer)
{
	index_close(writer->by_position, NoLock);
	if (writer->executor == NULL)
		return;
	ExecCloseIndices(writer->target);
	FreeExecutorState(writer->executor);
}

LogWriter *
log_writer_open(int64 count, bool preparing)
{
	const Catalog *catalog = catalog_get();
	LogWriter *writer = palloc0(sizeof(LogWriter));

	writer->origin = catalog->origin;
	writer->segment = choose_segment(catalog, preparing);
	writer->table = table_open(catalog_table(catalog, writer->segment)->table, RowExclusiveLock);
	open_indexes(writer);
	writer->batch_memory =
		AllocSetContextCreate(CurrentMemoryContext, "outbox batch", ALLOCSET_DEFAULT_SIZES);
	if (count > LOG_WRITER_BATCH)
		writer->bulk = GetBulkInsertState();

	if (shared == NULL)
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
	MemoryContext caller;

	while (writer->slot_count < count)
		writer->slots[writer->slot_count++] =
			MakeSingleTupleTableSlot(catalog_get()->columns, &TTSOpsHeapTuple);
	for (int i = 0; i < count; i++)
	{
		event_row_place(&tuples[i], writer->next_position + i, writer->origin, writer->segment);
		ExecStoreHeapTuple(&tuples[i], writer->slots[i], false);
	}

	caller = MemoryContextSwitchTo(writer->batch_memory);
	table_multi_insert(writer->table, writer->slots, count, GetCurrentCommandId(true), 0, writer->bulk);
	insert_into_indexes(writer, count);
	for (int i = 0; i < count; i++)
		ExecClearTuple(writer->slots[i]);
	writer->next_position += count;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(writer->batch_memory);
}

void
log_writer_close(LogWriter *writer)
{
	if (OidIsValid(writer->turn))
		UnlockDatabaseObject(RelationRelationId, writer->turn, 0, ExclusiveLock);
	if (writer->bulk != NULL)
		FreeBulkInsertState(writer->bulk);
	close_indexes(writer);
	table_close(writer->table, NoLock);
}
