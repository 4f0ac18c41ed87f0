/* Turns one row of a routed table into an event. */
#include "compat.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/snapmgr.h"

#include "backend/avro_value.h"
#include "backend/emit.h"
#include "backend/helper_cache.h"
#include "backend/route.h"
#include "backend/sql_function.h"
#include "format/topic_name.h"

/* Keys and headers are text, so bytes must be UTF-8. */
static Datum
text_of(SourceColumn *column, Datum value)
{
	if (column->type.base_type != BYTEAOID)
		return cell_text(&column->type, value);
	Bytes bytes = bytes_of_varlena(value);
	pg_verify_mbstr(PG_UTF8, bytes.data, bytes.length, false);
	return CStringGetTextDatum(pg_any_to_server(pnstrdup(bytes.data, bytes.length), bytes.length, PG_UTF8));
}

static Datum
required(SourceRow row, const SourceColumn *column, const char *purpose)
{
	NullableDatum cell = helper_read(row, column);

	if (cell.isnull)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("column \"%s\" must not be NULL, as it gives the event's %s", column->name, purpose));
	return cell.value;
}

static void
require_allowed(const RoutePlan *plan, Bytes topic)
{
	topic_name_check(topic);
	ListCell *cell;
	foreach(cell, plan->allowed_topics)
		if (topic_name_matches_one(topic, bytes_of_string(lfirst(cell))))
			return;
	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("topic \"%.*s\" is not among this route's allowed_topics", topic.length, topic.data));
}

static void
set_topic(EventRow event, const RoutePlan *plan, SourceRow row)
{
	StringInfoData topic;

	initStringInfo(&topic);
	appendStringInfoString(&topic, linitial(plan->topic_texts));
	for (int i = 0; i < list_length(plan->topic_columns); i++)
	{
		SourceColumn *column = list_nth(plan->topic_columns, i);
		Bytes part = bytes_of_varlena(text_of(column, required(row, column, "topic")));

		appendBinaryStringInfo(&topic, part.data, part.length);
		appendStringInfoString(&topic, list_nth(plan->topic_texts, i + 1));
	}
	require_allowed(plan, (Bytes){topic.data, topic.len});
	event_row_set(event, COLUMN_TOPIC, CStringGetTextDatum(topic.data));
}

static bool
prints_like_uuid(const char *text)
{
	for (int i = 0; i < UUID_TEXT_LENGTH; i++)
	{
		const char *allowed = i == 8 || i == 13 || i == 18 || i == 23 ? "-" : "0123456789abcdef";

		if (text[i] == '\0' || strchr(allowed, text[i]) == nullptr)
			return false;
	}
	return text[UUID_TEXT_LENGTH] == '\0';
}

/* An id that is no UUID still reaches consumers, while the views show one of our own. */
static void
set_id(EventRow event, SourceColumn *column, Datum id)
{
	char *printed = column->type.base_type == UUIDOID ? nullptr : TextDatumGetCString(text_of(column, id));

	if (printed == nullptr)
		event_row_set(event, COLUMN_ID, id);
	else if (prints_like_uuid(printed))
		event_row_set(event, COLUMN_ID, DirectFunctionCall1(uuid_in, CStringGetDatum(printed)));
	else
		event_row_set(event, COLUMN_SOURCE_ID, CStringGetTextDatum(printed));
}

static void
set_text(EventRow event, Column target, SourceRow row, SourceColumn *column)
{
	NullableDatum cell = helper_read(row, column);

	if (!cell.isnull)
		event_row_set(event, target, text_of(column, cell.value));
}

static void
set_number(EventRow event, Column target, SourceRow row, const SourceColumn *column)
{
	NullableDatum cell = helper_read(row, column);

	if (cell.isnull)
		return;
	if (column->type.base_type != INT4OID)
		cell.value = DirectFunctionCall1(column->type.base_type == INT8OID ? int84 : i2toi4, cell.value);
	emit_set_number(event, target, cell, column->name, 0);
}

static JsonbValue
json_string(Bytes text)
{
	return (JsonbValue){.type = jbvString,
						.val.string = {.len = text.length, .val = unconstify(char *, text.data)}};
}

static void
set_headers(EventRow event, const RoutePlan *plan, SourceRow row)
{
	JsonbParseState *state = nullptr;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, nullptr);
	ListCell *column;
	ListCell *header;
	forboth(column, plan->header_columns, header, plan->header_names)
	{
		NullableDatum cell = helper_read(row, lfirst(column));
		JsonbValue name = json_string(bytes_of_string(lfirst(header)));
		JsonbValue value = {.type = jbvNull};

		if (!cell.isnull)
			value = json_string(bytes_of_varlena(text_of(lfirst(column), cell.value)));
		pushJsonbValue(&state, WJB_KEY, &name);
		pushJsonbValue(&state, WJB_VALUE, &value);
	}
	event_row_set(event, COLUMN_HEADERS,
				  JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, nullptr))));
}

/* As Debezium decides it. */
static bool
is_blank(EncodedValue value)
{
	Bytes bytes = bytes_of_varlena(value.bytes);

	for (int i = 0; i < bytes.length; i++)
		if (value.format == VALUE_BINARY || (unsigned char) bytes.data[i] > ' ')
			return false;
	return true;
}

/* Debezium sends a NULL payload as a record without a value, whatever its options. */
static void
set_payload(EventRow event, const RoutePlan *plan, SourceRow row)
{
	NullableDatum cell = helper_read(row, plan->payload);

	/* Saves printing it, only to parse it again. Its text is never blank. */
	if (!cell.isnull && plan->payload->type.base_type == JSONBOID &&
		avro_value_set(event, cell.value, JSONBOID))
		return;
	if (!cell.isnull)
	{
		EncodedValue value = cell_encode(&plan->payload->type, cell.value);

		if (!plan->tombstones || !is_blank(value))
		{
			emit_set_value(event, value);
			return;
		}
	}
	if (!plan->tombstones && !plan->is_debezium)
		ereport(
			ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
			errmsg("column \"%s\" must not be NULL, as it gives the event's payload", plan->payload->name),
			errhint("To delete keys from a compacted topic, route the table with tombstones => true."));
	emit_set_tombstone(event);
}

void
route_row(SourceRow row, void *argument)
{
	const RoutePlan *plan = argument;
	EventRowData data;
	EventRow event = event_row_empty(&data);

	set_topic(event, plan, row);
	if (plan->id != nullptr)
		set_id(event, plan->id, required(row, plan->id, "id"));
	set_text(event, COLUMN_KEY, row, plan->key);
	set_text(event, COLUMN_EVENT_TYPE, row, plan->type);
	set_text(event, COLUMN_CORRELATION_ID, row, plan->correlation_id);
	set_number(event, COLUMN_PARTITION, row, plan->partition);
	set_number(event, COLUMN_SCHEMA_ID, row, plan->schema_id);
	if (plan->header_columns != NIL)
		set_headers(event, plan, row);
	set_payload(event, plan, row);
	if (plan->envelope != ENVELOPE_UNSET)
		event_row_set(event, COLUMN_ENVELOPE, CharGetDatum(plan->envelope));
	emit_new(event, plan->is_debezium ? ENVELOPE_DEBEZIUM : ENVELOPE_PLAIN);
}

/*
 * A BEFORE trigger could skip the row, but then its constraints would go unchecked, and an ORM would see
 * no inserted row. A row that the statement has since changed again is left alone.
 */
static void
delete_row(Relation table, ItemPointer place)
{
	CheckCmdReplicaIdentity(table, CMD_DELETE);
	CommandCounterIncrement();
	TM_FailureData failure;
	table_tuple_delete(table, place, GetCurrentCommandId(true), GetTransactionSnapshot(), InvalidSnapshot,
					   true, &failure, false);
}

SQL_FUNCTION(outbox_route_trigger);

Datum
outbox_route_trigger(PG_FUNCTION_ARGS)
{
	TriggerData *call = helper_trigger_call(&route_helper, fcinfo);
	RoutePlan *plan = helper_cache_plan(&route_helper, call);

	if (!TRIGGER_FIRED_BY_INSERT(call->tg_event))
		return PointerGetDatum(NULL);
	route_row(call->tg_trigslot, plan);
	if (!plan->keep_rows && call->tg_relation->rd_rel->relkind == RELKIND_RELATION)
		delete_row(call->tg_relation, &call->tg_trigslot->tts_tid);
	return PointerGetDatum(NULL);
}
