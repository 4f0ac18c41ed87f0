/* Reads the rows that a table had before its helper, for a backfill or a take-over. */
#ifndef OUTBOX_EXISTING_ROWS_H
#define OUTBOX_EXISTING_ROWS_H

#include "backend/helper.h"

typedef struct RowQuery
{
	Relation table;
	const char *clauses; /* all that follows WHERE; the table is called "new" */
	bool reports_progress;
} RowQuery;

/* The row has the table's own layout, and lasts as long as the current memory context. */
typedef void (*SourceRowVisitor)(SourceRow row, void *argument);

extern int64 existing_rows_visit(const RowQuery *query, SourceRowVisitor visit, void *argument);
extern char *existing_rows_column_list(List *columns);
extern void existing_rows_report(Relation table, int64 count, bool is_done);

constexpr int PROGRESS_ROWS = 100000;

#endif
