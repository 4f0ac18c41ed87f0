/* The parts of INSERT ... ON CONFLICT, for a table with a primary key, without the cost of starting a plan.
 */
#ifndef OUTBOX_KEYED_TABLE_H
#define OUTBOX_KEYED_TABLE_H

#include "nodes/execnodes.h"

typedef struct KeyedTable
{
	Relation relation;
	EState *executor;
	ResultRelInfo *target;
} KeyedTable;

extern KeyedTable keyed_table_open(const char *name);
extern void keyed_table_close(KeyedTable *table);

/* It lasts until the table is closed. */
extern TupleTableSlot *keyed_table_new_row(KeyedTable *table);
extern void keyed_table_fill(TupleTableSlot *row, const Datum *values, int count);

/* Looks for a stored row with this row's key, and waits for whoever is writing one. */
extern bool keyed_table_find(KeyedTable *table, TupleTableSlot *row, ItemPointer place);

/* These two return false if another row has the key, or may have. The first then leaves nothing. */
[[nodiscard]] extern bool keyed_table_insert(KeyedTable *table, TupleTableSlot *row);
[[nodiscard]] extern bool keyed_table_index(KeyedTable *table, TupleTableSlot *stored_row);

#endif
