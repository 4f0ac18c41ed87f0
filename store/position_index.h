/* Adds rows with consecutive positions to a log table's primary key. */
#ifndef OUTBOX_POSITION_INDEX_H
#define OUTBOX_POSITION_INDEX_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

extern void position_index_insert(Relation index, Relation table, TupleTableSlot **rows, int count,
								  int64 first_position);

#endif
