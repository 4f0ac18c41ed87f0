/*
 * Duplicates are rare or come in runs, so the index is searched only after one. Otherwise a row is inserted
 * at once, and taken back if the index objects.
 */
#include "compat.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/pg_publication.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "store/claims.h"
#include "store/keyed_table.h"

/* A needless search costs about a quarter of what a row that is taken back does. */
constexpr int SEARCHES_AFTER_DUPLICATE = 4;

struct Claims
{
	KeyedTable table;
	TimestampTz time;
	int count; /* of keys in the last claims_take_all() */
	TupleTableSlot *rows[CLAIMS_MOST_AT_ONCE];
	bool stored[CLAIMS_MOST_AT_ONCE];
};

static int searches_left;

Claims *
claims_open(void)
{
	Claims *claims = palloc0(sizeof(Claims));

	claims->table = keyed_table_open("claims");
	claims->time = GetCurrentTimestamp();
	return claims;
}

void
claims_close(Claims *claims)
{
	keyed_table_close(&claims->table);
}

static TupleTableSlot *
fill_row(Claims *claims, int number, Datum key)
{
	Datum values[] = {TimestampTzGetDatum(claims->time), key};

	if (claims->rows[number] == nullptr)
		claims->rows[number] = keyed_table_new_row(&claims->table);
	keyed_table_fill(claims->rows[number], values, lengthof(values));
	return claims->rows[number];
}

static bool
is_found_by_search(Claims *claims, TupleTableSlot *row)
{
	if (searches_left == 0)
		return false;
	ItemPointerData place;
	bool found = keyed_table_find(&claims->table, row, &place);
	searches_left = found ? SEARCHES_AFTER_DUPLICATE : searches_left - 1;
	return found;
}

static bool
take_alone(Claims *claims, int number, Datum key)
{
	for (;;)
	{
		TupleTableSlot *row = fill_row(claims, number, key);

		if (is_found_by_search(claims, row))
			return false;
		if (keyed_table_insert(&claims->table, row))
			return true;
		searches_left = SEARCHES_AFTER_DUPLICATE;
		CHECK_FOR_INTERRUPTS();
	}
}

bool
claims_take(Claims *claims, Datum key)
{
	return take_alone(claims, 0, key);
}

static bool
may_be_replicated(const Claims *claims)
{
	if (!RelationIsLogicallyLogged(claims->table.relation))
		return false;
	Relation publications = table_open(PublicationRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(publications, InvalidOid, false, nullptr, 0, nullptr);
	bool any = HeapTupleIsValid(systable_getnext(scan));
	systable_endscan(scan);
	table_close(publications, AccessShareLock);
	return any;
}

static void
take_back(Claims *claims, int number)
{
	CommandCounterIncrement();
	simple_table_tuple_delete(claims->table.relation, &claims->rows[number]->tts_tid, GetActiveSnapshot());
	claims->stored[number] = false;
}

static void
take_together(Claims *claims, const Datum *keys, int count, bool *duplicates)
{
	TupleTableSlot *to_store[CLAIMS_MOST_AT_ONCE];
	int store_count = 0;

	for (int i = 0; i < count; i++)
	{
		duplicates[i] = keys[i] != NO_CLAIM_KEY && is_found_by_search(claims, fill_row(claims, i, keys[i]));
		claims->stored[i] = keys[i] != NO_CLAIM_KEY && !duplicates[i];
		if (claims->stored[i])
			to_store[store_count++] = claims->rows[i];
	}
	if (store_count > 0)
		table_multi_insert(claims->table.relation, to_store, store_count, GetCurrentCommandId(true), 0,
						   nullptr);
	for (int i = 0; i < count; i++)
	{
		if (!claims->stored[i] || keyed_table_index(&claims->table, claims->rows[i]))
			continue;
		take_back(claims, i);
		duplicates[i] = true;
		searches_left = SEARCHES_AFTER_DUPLICATE;
	}
}

/* A subscriber would get a duplicate's row before its deletion, and stop at it. */
void
claims_take_all(Claims *claims, const Datum *keys, int count, bool *duplicates)
{
	claims->count = count;
	if (!may_be_replicated(claims))
	{
		take_together(claims, keys, count, duplicates);
		return;
	}
	for (int i = 0; i < count; i++)
	{
		claims->stored[i] = keys[i] != NO_CLAIM_KEY && take_alone(claims, i, keys[i]);
		duplicates[i] = keys[i] != NO_CLAIM_KEY && !claims->stored[i];
	}
}

void
claims_keep_first(Claims *claims, int count)
{
	for (int i = count; i < claims->count; i++)
		if (claims->stored[i])
			take_back(claims, i);
}
