/* Only a database's one consumer writes claims that have a topic, so a look and an insert cannot race. */
#include "compat.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "store/catalog.h"
#include "store/claims.h"

#define LONGEST_PLAIN_ID 1000

typedef enum ClaimColumn
{
	CLAIM_MESSAGE_ID,
	CLAIM_HANDLER,
	CLAIM_TOPIC,
	CLAIM_TIME
} ClaimColumn;

#define KEY_COLUMNS CLAIM_TIME

struct Claims
{
	Relation table;
	Relation index;
	IndexScanDesc scan;
	EState *executor;
	ResultRelInfo *target;
	TupleTableSlot *row;
	Datum handler;
};

Claims *
claims_open(const char *subscription)
{
	Claims *claims = palloc(sizeof(Claims));

	claims->table = table_open(catalog_relation("claims"), RowExclusiveLock);
	claims->index = index_open(catalog_relation("claims_pkey"), RowExclusiveLock);
	claims->scan = index_beginscan(claims->table, claims->index, SnapshotSelf, NULL, KEY_COLUMNS, 0);
	claims->executor = CreateExecutorState();
	claims->target = makeNode(ResultRelInfo);
	InitResultRelInfo(claims->target, claims->table, 0, NULL, 0);
	ExecOpenIndices(claims->target, false);
	claims->row = table_slot_create(claims->table, NULL);
	claims->handler = CStringGetTextDatum(subscription);
	return claims;
}

/* An index entry has a bounded size, and a producer's id has not. */
static Datum
identity_of(const Message *message)
{
	Bytes id = message->id;
	Datum text;

	if (message->source.data != NULL)
		id = bytes_of_string(
			psprintf("%.*s %.*s", id.length, id.data, message->source.length, message->source.data));
	text = PointerGetDatum(cstring_to_text_with_len(id.data, id.length));
	if (id.length <= LONGEST_PLAIN_ID)
		return text;
	return DirectFunctionCall2(binary_encode, DirectFunctionCall1(sha256_bytea, text),
							   CStringGetTextDatum("hex"));
}

static bool
is_taken(Claims *claims, const Datum *values)
{
	/* The scan keeps some of what it allocates, and the caller's memory lasts for one message. */
	MemoryContext caller = MemoryContextSwitchTo(claims->executor->es_query_cxt);
	ScanKeyData keys[KEY_COLUMNS];
	bool found;

	for (int i = 0; i < KEY_COLUMNS; i++)
		ScanKeyInit(&keys[i], (AttrNumber) (i + 1), BTEqualStrategyNumber, F_TEXTEQ, values[i]);
	index_rescan(claims->scan, keys, KEY_COLUMNS, NULL, 0);
	found = index_getnext_slot(claims->scan, ForwardScanDirection, claims->row);
	MemoryContextSwitchTo(caller);
	return found;
}

/* False for a duplicate. A message without an id has none. */
bool
claims_take(Claims *claims, const char *topic, const Message *message)
{
	Datum values[] = {[CLAIM_HANDLER] = claims->handler,
					  [CLAIM_TOPIC] = CStringGetTextDatum(topic),
					  [CLAIM_TIME] = TimestampTzGetDatum(GetCurrentTimestamp())};
	TupleTableSlot *row = claims->row;

	if (message->id.data == NULL)
		return true;
	values[CLAIM_MESSAGE_ID] = identity_of(message);
	if (is_taken(claims, values))
		return false;
	ExecClearTuple(row);
	memcpy(row->tts_values, values, sizeof(values));
	memset(row->tts_isnull, false, lengthof(values) * sizeof(bool));
	ExecStoreVirtualTuple(row);
	simple_table_tuple_insert(claims->table, row);
	ExecInsertIndexTuples(claims->target, row, claims->executor, false, false, NULL, NIL, false);
	ExecClearTuple(row);
	return true;
}

void
claims_close(Claims *claims)
{
	ExecDropSingleTupleTableSlot(claims->row);
	ExecCloseIndices(claims->target);
	FreeExecutorState(claims->executor);
	index_endscan(claims->scan);
	index_close(claims->index, NoLock);
	table_close(claims->table, NoLock);
}
