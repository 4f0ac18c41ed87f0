/*
 * The server searches the tree, locks a leaf and writes a WAL record for each entry. Consecutive
 * positions are neighbours, so here one of each serves as many as fit between two entries of a leaf.
 * All else is left to the server: splits, the edges of a leaf, and a position that is already there.
 */
#include "compat.h"

#include "access/generic_xlog.h"
#include "access/nbtree.h"
#include "storage/predicate.h"

#include "store/position_index.h"

/* A generic WAL record costs a comparison of the whole page. */
#define SHORTEST_RUN 16

typedef struct Gap
{
	OffsetNumber offset; /* of the entry that follows it */
	int64 room;			 /* for so many entries */
} Gap;

static int64
position_at(Relation index, Page leaf, OffsetNumber offset)
{
	IndexTuple entry = (IndexTuple) PageGetItem(leaf, PageGetItemId(leaf, offset));
	bool is_null;

	return DatumGetInt64(index_getattr(entry, 1, RelationGetDescr(index), &is_null));
}

/* Strictly between two positions that the leaf shows, so that no other leaf can hold a duplicate. */
static Gap
find_gap(Relation index, Page leaf, int64 position, Size entry_size)
{
	BTPageOpaque tree = (BTPageOpaque) PageGetSpecialPointer(leaf);
	int64 room = (int64) (PageGetExactFreeSpace(leaf) / (MAXALIGN(entry_size) + sizeof(ItemIdData)));
	int64 next = P_RIGHTMOST(tree) ? PG_INT64_MAX : position_at(index, leaf, P_HIKEY);

	for (OffsetNumber offset = PageGetMaxOffsetNumber(leaf); offset >= P_FIRSTDATAKEY(tree); offset--)
	{
		int64 found = position_at(index, leaf, offset);

		if (found < position)
			return (Gap){OffsetNumberNext(offset), Min(room, next - position)};
		next = found;
	}
	return (Gap){InvalidOffsetNumber, 0};
}

static Buffer
lock_leaf_for(Relation index, Relation table, IndexTuple entry)
{
	Buffer buffer;

	_bt_freestack(_bt_search(index, table, _bt_mkscankey(index, entry), &buffer, BT_WRITE));
	return buffer;
}

/* The entries go into a copy of the page, so an error leaves the index as it was. */
static void
fill_gap(Relation index, Buffer buffer, Gap gap, IndexTuple entry, TupleTableSlot **rows)
{
	int64 *position = (int64 *) ((char *) entry + IndexInfoFindDataOffset(entry->t_info));
	GenericXLogState *change;
	Page leaf;

	CheckForSerializableConflictIn(index, NULL, BufferGetBlockNumber(buffer));
	change = GenericXLogStart(index);
	leaf = GenericXLogRegisterBuffer(change, buffer, 0);
	for (int i = 0; i < gap.room; i++, ++*position)
	{
		entry->t_tid = rows[i]->tts_tid;
		if (PageAddItem(leaf, (Item) entry, IndexTupleSize(entry), gap.offset + i, false, false) ==
			InvalidOffsetNumber)
			elog(ERROR, "could not add an entry to index \"%s\"", RelationGetRelationName(index));
	}
	GenericXLogFinish(change);
}

/* Returns how many rows it has added, which may be none. The index must not be empty. */
static int
insert_run(Relation index, Relation table, TupleTableSlot **rows, int count, int64 position)
{
	IndexTuple entry =
		index_form_tuple(RelationGetDescr(index), (Datum[]){Int64GetDatum(position)}, (bool[]){false});
	Buffer buffer;
	Gap gap;

	entry->t_tid = rows[0]->tts_tid;
	buffer = lock_leaf_for(index, table, entry);
	gap = find_gap(index, BufferGetPage(buffer), position, IndexTupleSize(entry));
	gap.room = Min(gap.room, count);
	if (gap.room > 0)
		fill_gap(index, buffer, gap, entry, rows);
	_bt_relbuf(index, buffer);
	return (int) Max(gap.room, 0);
}

void
position_index_insert(Relation index, Relation table, TupleTableSlot **rows, int count, int64 first_position)
{
	for (int done = 0; done < count;)
	{
		index_insert(index, (Datum[]){Int64GetDatum(first_position + done)}, (bool[]){false},
					 &rows[done]->tts_tid, table, UNIQUE_CHECK_YES, false, NULL);
		done++;
		if (count - done >= SHORTEST_RUN)
			done += insert_run(index, table, rows + done, count - done, first_position + done);
	}
}
