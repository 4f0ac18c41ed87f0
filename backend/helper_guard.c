/*
 * An event trigger that watches over helpers. Their trigger functions are open to all, because whoever
 * adds a partition must be able to run them. So rights are checked here, for every CREATE TRIGGER.
 */
#include "compat.h"

#include "access/table.h"
#include "commands/event_trigger.h"
#include "utils/builtins.h"

#include "backend/capture.h"
#include "backend/route.h"
#include "backend/route_tables.h"
#include "backend/sql_function.h"
#include "store/sql.h"

static void
explain_refusal(void *argument)
{
	const char *name = ((const Helper *) argument)->name;

	errdetail("The table is published by outbox.%s(), which would no longer work.", name);
	errhint("In one transaction, run outbox.un%s(), change the table, and run outbox.%s() again.", name,
			name);
}

static void
check_helper(const NullableDatum *row)
{
	Relation table = table_open(DatumGetObjectId(row[0].value), AccessShareLock);
	const Helper *helper =
		strcmp(TextDatumGetCString(row[1].value), capture_helper.name) == 0 ? &capture_helper : &route_helper;
	Jsonb *options = options_parse(TextDatumGetCString(row[2].value));
	bool is_new = DatumGetBool(row[3].value);
	ErrorContextCallback context = {error_context_stack, explain_refusal, unconstify(Helper *, helper)};

	if (is_new)
	{
		helper_require_owner(table);
		helper_require_topics(helper, options);
	}
	else
		error_context_stack = &context;
	helper->plan(options, table);
	error_context_stack = context.previous;
	table_close(table, AccessShareLock);
}

static void
check_touched_helpers(void)
{
	static const SqlQuery touched = {"SELECT * FROM outbox._touched_helpers", .sees_latest = true};
	List *rows = sql_rows(&touched, nullptr);
	ListCell *cell;

	foreach(cell, rows)
		check_helper(lfirst(cell));
}

SQL_FUNCTION(outbox_guard_helpers);

Datum
outbox_guard_helpers(PG_FUNCTION_ARGS)
{
	const EventTriggerData *event = (EventTriggerData *) fcinfo->context;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("outbox._guard_helpers() must be fired by an event trigger"));
	if (event->tag == CMDTAG_CREATE_TRIGGER || event->tag == CMDTAG_ALTER_TABLE ||
		event->tag == CMDTAG_CREATE_SCHEMA)
		check_touched_helpers();
	else
		route_tables_just_created();
	PG_RETURN_VOID();
}
