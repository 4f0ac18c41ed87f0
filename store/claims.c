/*
 * INSERT ... ON CONFLICT DO NOTHING, without the cost of starting a plan for each row. Duplicates are rare or
 * come in runs, so it searches the index only after one. Otherwise it inserts at once, and takes the row back
 * if the index objects.
 */
#include "compat.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "store/catalog.h"
#include "store/claims.h"

/* A needless search costs about a quarter of what a row that is taken back does. */
#define SEARCHES_AFTER_DUPLICATE 4

typedef enum ClaimColumn
{
	CLAIM_TIME,
	CLAIM_KEY
} ClaimColumn;

struct Claims
{
	bool has_rivals;
	TimestampTz time;
	Relation table;
	EState *executor;
	ResultRelInfo *target;
	TupleTableSlot *row;
};

static int searches_left;

Claims *
claims_open(bool has_rivals)
{
	Claims *claims = palloc(sizeof(Claims));

	claims->has_rivals = has_rivals;
	claims->time = GetCurrentTimestamp();
	claims->table = table_open(catalog_relation("claims"), RowExclusiveLock);
	claims->executor = CreateExecutorState();
	claims->target = makeNode(ResultRelInfo);
	InitResultRelInfo(claims->target, claims->table, 0, NULL, 0);
	ExecOpenIndices(claims->target, true);
	claims->row = table_slot_create(claims->table, NULL);
	return claims;
}

static void
fill_row(Claims *claims, Datum key)
{
	TupleTableSlot *row = ExecClearTuple(claims->row);

	row->tts_values[CLAIM_TIME] = TimestampTzGetDatum(claims->time);
	row->tts_values[CLAIM_KEY] = key;
	memset(row->tts_isnull, true, row->tts_tupleDescriptor->natts * sizeof(bool));
	row->tts_isnull[CLAIM_TIME] = row->tts_isnull[CLAIM_KEY] = false;
	ExecStoreVirtualTuple(row);
}

/* A transaction that keeps one snapshot must not act on a claim that it cannot see. */
static void
require_visible(Claims *claims, ItemPointer place)
{
	bool is_null;

	if (!table_tuple_fetch_row_version(claims->table, place, GetTransactionSnapshot(), claims->row) &&
		!(table_tuple_fetch_row_version(claims->table, place, SnapshotAny, claims->row) &&
		  TransactionIdIsCurrentTransactionId(DatumGetTransactionId(
			  slot_getsysattr(claims->row, MinTransactionIdAttributeNumber, &is_null)))))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to a concurrent claim"));
}

/* Waits for a rival's transaction to end. */
static bool
is_taken(Claims *claims)
{
	ItemPointerData place;
	ItemPointerData own;

	ItemPointerSetInvalid(&own);
	if (ExecCheckIndexConstraints(claims->target, claims->row, claims->executor, &place, &own, NIL))
		return false;
	if (IsolationUsesXactSnapshot())
		require_visible(claims, &place);
	return true;
}

/* False if another row has its key, or may have. */
static bool
index_row(Claims *claims)
{
	bool conflicts = false;

	ExecInsertIndexTuples(claims->target, claims->row, claims->executor, false, true, &conflicts, NIL, false);
	return !conflicts;
}

/* Rivals wait for the token, and not for the transaction, so a row that is taken back deadlocks nobody. */
static bool
insert_among_rivals(Claims *claims)
{
	TransactionId transaction = GetCurrentTransactionId();
	uint32 token = SpeculativeInsertionLockAcquire(transaction);
	bool stays;

	table_tuple_insert_speculative(claims->table, claims->row, GetCurrentCommandId(true), 0, NULL, token);
	stays = index_row(claims);
	table_tuple_complete_speculative(claims->table, claims->row, token, stays);
	SpeculativeInsertionLockRelease(transaction);
	return stays;
}

static bool
insert_alone(Claims *claims)
{
	simple_table_tuple_insert(claims->table, claims->row);
	if (index_row(claims))
		return true;
	CommandCounterIncrement();
	simple_table_tuple_delete(claims->table, &claims->row->tts_tid, GetActiveSnapshot());
	return false;
}

bool
claims_take(Claims *claims, const ClaimScope *scope, Bytes id)
{
	Datum key = claim_key(scope, id);

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		fill_row(claims, key);
		if (searches_left > 0 && is_taken(claims))
		{
			searches_left = SEARCHES_AFTER_DUPLICATE;
			return false;
		}
		if (claims->has_rivals ? insert_among_rivals(claims) : insert_alone(claims))
		{
			searches_left = Max(searches_left - 1, 0);
			return true;
		}
		searches_left = SEARCHES_AFTER_DUPLICATE;
	}
}

void
claims_close(Claims *claims)
{
	ExecDropSingleTupleTableSlot(claims->row);
	ExecCloseIndices(claims->target);
	FreeExecutorState(claims->executor);
	table_close(claims->table, NoLock);
}
