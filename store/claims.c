/*
 * Only a database's one consumer writes claims that have a topic, so there is no rival to wait for.
 * Duplicates are rare, so it inserts first and takes the row back if the index objects, which saves a search.
 */
#include "compat.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "utils/builtins.h"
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

struct Claims
{
	Relation table;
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

/* False for a duplicate. A message without an id has none. */
bool
claims_take(Claims *claims, const char *topic, const Message *message)
{
	Datum values[] = {[CLAIM_HANDLER] = claims->handler,
					  [CLAIM_TOPIC] = CStringGetTextDatum(topic),
					  [CLAIM_TIME] = TimestampTzGetDatum(GetCurrentTimestamp())};
	TupleTableSlot *row = claims->row;
	bool is_duplicate = false;

	if (message->id.data == NULL)
		return true;
	values[CLAIM_MESSAGE_ID] = identity_of(message);
	memcpy(row->tts_values, values, sizeof(values));
	memset(row->tts_isnull, false, lengthof(values) * sizeof(bool));
	ExecStoreVirtualTuple(row);
	simple_table_tuple_insert(claims->table, row);
	ExecInsertIndexTuples(claims->target, row, claims->executor, false, true, &is_duplicate, NIL, false);
	if (is_duplicate)
	{
		CommandCounterIncrement();
		simple_table_tuple_delete(claims->table, &row->tts_tid, GetActiveSnapshot());
	}
	ExecClearTuple(row);
	return !is_duplicate;
}

void
claims_close(Claims *claims)
{
	ExecDropSingleTupleTableSlot(claims->row);
	ExecCloseIndices(claims->target);
	FreeExecutorState(claims->executor);
	table_close(claims->table, NoLock);
}
