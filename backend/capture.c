#include "compat.h"

#include "access/table.h"
#include "catalog/pg_trigger.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "backend/capture.h"
#include "backend/condition.h"
#include "backend/emit.h"
#include "backend/existing_rows.h"
#include "backend/helper_cache.h"
#include "backend/sql_function.h"
#include "format/json_datum.h"
#include "format/topic_name.h"

constexpr TupleTableSlot *NO_ROW = nullptr;

static const char *const change_names[] = {"insert", "update", "delete"};
static_assert(lengthof(change_names) == CHANGE_COUNT);

static List *
topics(Jsonb *options)
{
	char *topic = options_required_text(options, "topic");

	topic_name_check(bytes_of_string(topic));
	return list_make1(topic);
}

static List *
json_labels(List *columns)
{
	List *labels = NIL;
	ListCell *cell;

	foreach(cell, columns)
	{
		StringInfo label = makeStringInfo();

		appendStringInfoChar(label, labels == NIL ? '{' : ',');
		escape_json(label, ((SourceColumn *) lfirst(cell))->name);
		labels = lappend(labels, psprintf("%s:", label->data));
		pfree(label->data);
	}
	return labels;
}

static void *
make_plan(Jsonb *options, Relation table)
{
	CapturePlan *plan = palloc(sizeof(CapturePlan));

	plan->topic = CStringGetTextDatum(linitial(topics(options)));
	for (int change = 0; change < CHANGE_COUNT; change++)
		plan->event_types[change] = CStringGetTextDatum(
			psprintf("%s.%s", options_required_text(options, "name"), change_names[change]));
	plan->columns = helper_columns(table, options_list(options, "columns"));
	plan->labels = json_labels(plan->columns);
	plan->key_columns = helper_columns(table, options_list(options, "key_columns"));
	plan->key_labels = json_labels(plan->key_columns);
	plan->tombstones = options_flag(options, "tombstones", false);
	plan->backfill_headers = DirectFunctionCall1(jsonb_in, CStringGetDatum("{\"backfill\": \"true\"}"));

	if (plan->columns == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("columns must name at least one column"));
	if (plan->tombstones && plan->key_columns == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("tombstones need key columns"));
	return plan;
}

const Helper capture_helper = {"capture", make_plan, topics};

static void
append_object(StringInfo json, SourceRow row, List *columns, List *labels)
{
	PinnedSettings pinned = {};

	if (row == NO_ROW)
	{
		appendStringInfoString(json, "null");
		return;
	}
	ListCell *column;
	ListCell *label;
	forboth(column, columns, label, labels)
	{
		NullableDatum cell = helper_read(row, lfirst(column));

		appendStringInfoString(json, lfirst(label));
		if (cell.isnull)
			appendStringInfoString(json, "null");
		else
			json_datum_print(json, cell.value, ((SourceColumn *) lfirst(column))->type.base_type, &pinned);
	}
	pinned_settings_end(&pinned);
	appendStringInfoCharMacro(json, '}');
}

static void
set_key(EventRow event, const CapturePlan *plan, SourceRow row)
{
	if (list_length(plan->key_columns) == 1)
	{
		SourceColumn *column = linitial(plan->key_columns);
		NullableDatum cell = helper_read(row, column);

		if (!cell.isnull)
			event_row_set(event, COLUMN_KEY, cell_text(&column->type, cell.value));
	}
	else if (plan->key_columns != NIL)
	{
		StringInfoData json;

		value_begin_text(&json);
		append_object(&json, row, plan->key_columns, plan->key_labels);
		event_row_set(event, COLUMN_KEY, value_end_text(&json));
	}
}

static EventRow
begin_event(EventRowData *data, const CapturePlan *plan, Change change, SourceRow keyed)
{
	EventRow event = event_row_empty(data);

	event_row_set(event, COLUMN_TOPIC, plan->topic);
	event_row_set(event, COLUMN_EVENT_TYPE, plan->event_types[change]);
	set_key(event, plan, keyed);
	return event;
}

static void
emit_change(EventRow event, const CapturePlan *plan, Change change, SourceRow before, SourceRow after)
{
	StringInfoData json;

	value_begin_text(&json);
	appendStringInfoString(&json, "{\"op\":\"");
	appendStringInfoString(&json, change_names[change]);
	appendStringInfoString(&json, "\",\"before\":");
	append_object(&json, before, plan->columns, plan->labels);
	appendStringInfoString(&json, ",\"after\":");
	append_object(&json, after, plan->columns, plan->labels);
	appendStringInfoCharMacro(&json, '}');
	emit_set_value(event, value_of_json(value_end_text(&json)));
	emit_new(event, ENVELOPE_PLAIN);
}

static void
capture_insert(const CapturePlan *plan, SourceRow row)
{
	EventRowData data;

	emit_change(begin_event(&data, plan, CHANGE_INSERT, row), plan, CHANGE_INSERT, NO_ROW, row);
}

void
capture_existing_row(SourceRow row, void *plan)
{
	EventRowData data;
	EventRow event = begin_event(&data, plan, CHANGE_INSERT, row);

	event_row_set(event, COLUMN_HEADERS, ((CapturePlan *) plan)->backfill_headers);
	emit_change(event, plan, CHANGE_INSERT, NO_ROW, row);
}

static void
capture_delete(const CapturePlan *plan, SourceRow row)
{
	EventRowData data;
	EventRow event = begin_event(&data, plan, CHANGE_DELETE, row);

	emit_change(event, plan, CHANGE_DELETE, row, NO_ROW);
	if (plan->tombstones && !event.nulls[COLUMN_KEY])
	{
		event = begin_event(&data, plan, CHANGE_DELETE, row);
		emit_set_tombstone(event);
		emit_new(event, ENVELOPE_PLAIN);
	}
}

/* By their bytes, since json has no equality, and 1.0 = 1.00 although they print differently. */
static bool
differ(List *columns, SourceRow before, SourceRow after)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		const SourceColumn *column = lfirst(cell);
		Form_pg_attribute attribute = TupleDescAttr(before->tts_tupleDescriptor, column->number - 1);
		NullableDatum a = helper_read(before, column);
		NullableDatum b = helper_read(after, column);

		if (a.isnull != b.isnull ||
			(!a.isnull && !datum_image_eq(a.value, b.value, attribute->attbyval, attribute->attlen)))
			return true;
	}
	return false;
}

static void
capture_update(const CapturePlan *plan, SourceRow before, SourceRow after)
{
	EventRowData data;

	if (differ(plan->key_columns, before, after))
	{
		capture_delete(plan, before);
		capture_insert(plan, after);
	}
	else if (differ(plan->columns, before, after))
		emit_change(begin_event(&data, plan, CHANGE_UPDATE, after), plan, CHANGE_UPDATE, before, after);
}

SQL_FUNCTION(outbox_capture_trigger);

Datum
outbox_capture_trigger(PG_FUNCTION_ARGS)
{
	TriggerData *call = helper_trigger_call(&capture_helper, fcinfo);
	const CapturePlan *plan = helper_cache_plan(&capture_helper, call);
	SourceRow row = call->tg_trigslot;

	if (TRIGGER_FIRED_BY_INSERT(call->tg_event))
		capture_insert(plan, row);
	else if (TRIGGER_FIRED_BY_DELETE(call->tg_event))
		capture_delete(plan, row);
	else
		capture_update(plan, row, call->tg_newslot);
	return PointerGetDatum(NULL);
}

static List *
primary_key(Relation table)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		for (int i = 0; index->rd_index->indisprimary && i < index->rd_index->indnkeyatts; i++)
			names = lappend(names,
							get_attname(RelationGetRelid(table), index->rd_index->indkey.values[i], false));
		index_close(index, AccessShareLock);
	}
	if (names == NIL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("table \"%s\" has no primary key", RelationGetRelationName(table)),
			errhint("Name the key_columns, or pass key_columns => '{}' for events without key and order."));
	return names;
}

static int16
chosen_operations(Jsonb *options)
{
	int operations = 0;
	ListCell *cell;

	foreach(cell, options_list(options, "operations"))
		operations |= helper_operation_named(lfirst(cell));
	if (operations == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("operations must not be empty"));
	return (int16) operations;
}

SQL_FUNCTION(outbox_capture);

Datum
outbox_capture(PG_FUNCTION_ARGS)
{
	Jsonb *options = options_of_call(fcinfo);
	Relation table = helper_open_table(PG_GETARG_OID(0), ShareRowExclusiveLock);
	RowQuery all = {table, condition_enclosed(options_text(options, "condition")), .reports_progress = true};

	/* Fixed now, so that consumers see no partition's name, and no later renaming. */
	options = options_with_text(options, "name", RelationGetRelationName(table));
	if (!options_has(options, "key_columns"))
		options = options_with_list(options, "key_columns", primary_key(table));
	helper_install(&capture_helper, table, options_without(options, "backfill"), chosen_operations(options));

	/* The lock keeps writers out until these events have committed. */
	if (options_flag(options, "backfill", false))
		existing_rows_visit(&all, capture_existing_row, make_plan(options, table));
	table_close(table, NoLock);
	PG_RETURN_VOID();
}

SQL_FUNCTION(outbox_uncapture);

Datum
outbox_uncapture(PG_FUNCTION_ARGS)
{
	return helper_uninstall(&capture_helper, fcinfo);
}
