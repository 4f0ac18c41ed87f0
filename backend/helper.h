/* What capture and route share: their triggers, their rights, and reading a row's columns. */
#ifndef OUTBOX_HELPER_H
#define OUTBOX_HELPER_H

#include "access/htup_details.h"
#include "commands/trigger.h"
#include "utils/rel.h"

#include "backend/helper_options.h"
#include "format/cell.h"

typedef struct Helper
{
	const char *name; /* of the SQL function that installs it */

	/* Checks the options against a table, and returns what its triggers need. Runs no user's code. */
	void *(*plan)(Jsonb *options, Relation table);

	/* The patterns that cover every topic to which it can emit. */
	List *(*topics)(Jsonb *options);
} Helper;

typedef struct SourceColumn
{
	AttrNumber number;
	const char *name;
	CellType type;
} SourceColumn;

/* A slot takes its tuple apart once, where a bare tuple is walked again for each column. */
typedef TupleTableSlot *SourceRow;

extern Relation helper_open_table(Oid oid, LOCKMODE lock);
extern void helper_require_owner(Relation table);
extern void helper_require_topics(const Helper *helper, Jsonb *options);

extern void helper_install(const Helper *helper, Relation table, Jsonb *options, int16 operations);
extern Datum helper_uninstall(const Helper *helper, FunctionCallInfo fcinfo);
extern Jsonb *helper_installed_options(const Helper *helper, Relation table);
extern Jsonb *helper_trigger_options(const Trigger *trigger);
extern TriggerData *helper_trigger_call(const Helper *helper, FunctionCallInfo fcinfo);
extern int16 helper_operation_named(const char *name);

extern bool helper_has_column(Relation table, const char *name);
extern SourceColumn *helper_column(Relation table, const char *name);
extern List *helper_columns(Relation table, List *names);

/* NULL also where there is no such column. */
static inline NullableDatum
helper_read(SourceRow row, const SourceColumn *column)
{
	NullableDatum cell = {0, true};

	if (column != nullptr)
		cell.value = slot_getattr(row, column->number, &cell.isnull);
	return cell;
}

#endif
