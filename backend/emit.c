/* Whatever can be known to be wrong is refused here, before anything is buffered. */
#include "compat.h"

#include "access/htup_details.h"
#include "access/xlog.h"
#include "tcop/utility.h"
#include "utils/builtins.h"

#include "backend/access.h"
#include "backend/avro_value.h"
#include "backend/buffer.h"
#include "backend/emit.h"
#include "backend/sql_function.h"
#include "backend/topic_options.h"
#include "backend/transaction.h"
#include "format/topic_name.h"
#include "format/uuid7.h"
#include "store/catalog.h"
#include "store/context.h"
#include "store/release.h"
#include "store/settings.h"
#include "store/sql.h"

typedef enum EmitArgument
{
	ARGUMENT_TOPIC,
	ARGUMENT_PAYLOAD,
	ARGUMENT_KEY,
	ARGUMENT_EVENT_TYPE,
	ARGUMENT_HEADERS,
	ARGUMENT_CORRELATION_ID,
	ARGUMENT_PARTITION,
	ARGUMENT_ID,
	ARGUMENT_SCHEMA_ID,
	ARGUMENT_MAX_ATTEMPTS,
	ARGUMENT_TOMBSTONE
} EmitArgument;

static void
warn_once_if_nothing_publishes(void)
{
	static bool warned;

	if (warned)
		return;
	const char *cause;
	const char *fix;
	if (shared == nullptr)
	{
		cause = "outbox is not preloaded";
		fix = "Add outbox to shared_preload_libraries and restart the server.";
	}
	else if (shared_own_database() == nullptr)
	{
		cause = "more than " CppAsString2(MAX_DATABASES) " databases have the extension";
		fix = "Move some of them to another server.";
	}
	else if (settings.bootstrap_servers[0] == '\0' && settings.kafka_config_file[0] == '\0')
	{
		cause = "no brokers are set";
		fix = "Set outbox.bootstrap_servers and run SELECT pg_reload_conf().";
	}
	else if (catalog_get()->outdated)
	{
		cause = RELEASE_OUTDATED;
		fix = psprintf("Run %s.", RELEASE_UPDATE);
	}
	else if (catalog_get()->restored && !sql_run("TABLE outbox._restored").isnull)
	{
		cause = "this database is a restored copy";
		fix = "Run SELECT outbox.resume() if this copy is to publish.";
	}
	else
		return;
	warned = true;
	ereport(WARNING, errcode(ERRCODE_WARNING),
			errmsg("events are stored but not published, because %s", cause), errhint("%s", fix));
}

static int32
checked_size(EventRow row)
{
	/* That envelope would hide the schema id, which only the relay knows, inside base64. */
	if (!row.nulls[COLUMN_AVRO_SCHEMA] && event_row_envelope(row) == ENVELOPE_CLOUDEVENTS_STRUCTURED)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a topic with an Avro schema cannot have the envelope 'cloudevents_structured'"),
				errhint("Use the envelope 'cloudevents'."));
	Record record;
	event_row_record(row, &record);
	if (record.size > settings.max_event_size)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("event of " INT64_FORMAT " bytes is larger than outbox.max_event_size (%d bytes)",
				   record.size, settings.max_event_size),
			errdetail("The key, the value and the headers count."),
			errhint("Send a reference to the data, or raise the setting and the topic's max.message.bytes."));
	return (int32) record.size;
}

/* The row's datums must be detoasted, and its topic checked and allowed. */
static void
emit_row(EventRow row)
{
	if (RecoveryInProgress())
		PreventCommandDuringRecovery("outbox.emit()");
	PreventCommandIfReadOnly("outbox.emit()");
	PreventCommandIfParallelMode("outbox.emit()");
	transaction_check_open();

	event_row_set(row, COLUMN_POSITION, Int64GetDatum(0));
	event_row_set(row, COLUMN_ORIGIN, Int64GetDatum(0));
	event_row_set(row, COLUMN_SEGMENT, Int16GetDatum(0));
	event_row_set(row, COLUMN_SIZE, Int32GetDatum(checked_size(row)));
	warn_once_if_nothing_publishes();
	buffer_append(row);
}

static void
fix_envelope(EventRow row, Envelope otherwise)
{
	Envelope envelope = event_row_envelope(row);

	if (row.nulls[COLUMN_ENVELOPE])
		envelope = topic_options_get(event_row_bytes(row, COLUMN_TOPIC)).envelope;
	if (envelope == ENVELOPE_UNSET)
		envelope = otherwise;
	event_row_set(row, COLUMN_ENVELOPE, CharGetDatum(envelope));
	row.nulls[COLUMN_ENVELOPE] = envelope == ENVELOPE_PLAIN;

	if (record_is_cloudevent(envelope) && !row.nulls[COLUMN_VALUE])
	{
		EncodedValue value = {row.values[COLUMN_VALUE], DatumGetChar(row.values[COLUMN_FORMAT])};

		event_row_set(row, COLUMN_FORMAT, CharGetDatum(value_true_format(value)));
	}
}

/* Completes an event that is emitted for the first time. Its own envelope wins, then its topic's. */
void
emit_new(EventRow row, Envelope otherwise)
{
	TimestampTz now = GetCurrentTimestamp();

	event_row_set(row, COLUMN_CREATED_AT, TimestampTzGetDatum(now));
	if (row.nulls[COLUMN_ID])
		event_row_set(row, COLUMN_ID, UUIDPGetDatum(uuid7_generate(now)));
	context_apply(row);
	avro_value_convert(row);
	fix_envelope(row, otherwise);
	emit_row(row);
}

EncodedValue
emit_encode_argument(FunctionCallInfo fcinfo, int argument)
{
	return value_encode(PG_GETARG_DATUM(argument), get_fn_expr_argtype(fcinfo->flinfo, argument), nullptr);
}

Bytes
emit_topic_argument(FunctionCallInfo fcinfo, int argument)
{
	if (PG_ARGISNULL(argument))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("topic must not be NULL"));
	Bytes topic = bytes_of_varlena(PG_GETARG_DATUM(argument));
	topic_name_check(topic);
	return topic;
}

void
emit_set_value(EventRow row, EncodedValue value)
{
	event_row_set(row, COLUMN_VALUE, value.bytes);
	event_row_set(row, COLUMN_FORMAT, CharGetDatum(value.format));
}

void
emit_set_tombstone(EventRow row)
{
	event_row_set(row, COLUMN_FORMAT, CharGetDatum(VALUE_BINARY));
}

static void
take_payload(EventRow row, FunctionCallInfo fcinfo)
{
	bool tombstone = !PG_ARGISNULL(ARGUMENT_TOMBSTONE) && PG_GETARG_BOOL(ARGUMENT_TOMBSTONE);

	if (!tombstone && PG_ARGISNULL(ARGUMENT_PAYLOAD))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("payload must not be NULL"),
				errdetail("A record without a value deletes its key from a compacted topic."),
				errhint("To send one on purpose, pass a key and tombstone => true."));
	if (tombstone && !PG_ARGISNULL(ARGUMENT_PAYLOAD))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a tombstone's payload must be NULL"));
	if (tombstone && PG_ARGISNULL(ARGUMENT_KEY))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("a tombstone needs a key"));

	if (tombstone)
		emit_set_tombstone(row);
	else if (!avro_value_set(row, PG_GETARG_DATUM(ARGUMENT_PAYLOAD),
							 get_fn_expr_argtype(fcinfo->flinfo, ARGUMENT_PAYLOAD)))
		emit_set_value(row, emit_encode_argument(fcinfo, ARGUMENT_PAYLOAD));
}

static void
take_text(EventRow row, Column column, NullableDatum argument)
{
	if (!argument.isnull)
		event_row_set(row, column, PointerGetDatum(PG_DETOAST_DATUM_PACKED(argument.value)));
}

void
emit_set_number(EventRow row, Column column, NullableDatum argument, const char *name, int32 least)
{
	if (argument.isnull)
		return;
	if (DatumGetInt32(argument.value) < least)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must be at least %d, not %d", name, least, DatumGetInt32(argument.value)));
	event_row_set(row, column, argument.value);
}

static void
take_headers(EventRow row, NullableDatum argument)
{
	if (argument.isnull)
		return;
	Jsonb *headers = DatumGetJsonbP(argument.value);
	if (!JB_ROOT_IS_OBJECT(headers))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("headers must be a JSON object"),
				errhint("For example: headers => '{\"tenant\": \"acme\"}'"));
	event_row_set(row, COLUMN_HEADERS, JsonbPGetDatum(headers));
}

SQL_FUNCTION(outbox_emit);

Datum
outbox_emit(PG_FUNCTION_ARGS)
{
	const NullableDatum *arguments = fcinfo->args;
	EventRowData data;
	EventRow row = event_row_empty(&data);

	access_require(LEVEL_EMIT, emit_topic_argument(fcinfo, ARGUMENT_TOPIC));
	take_text(row, COLUMN_TOPIC, arguments[ARGUMENT_TOPIC]);
	take_text(row, COLUMN_KEY, arguments[ARGUMENT_KEY]);
	take_text(row, COLUMN_EVENT_TYPE, arguments[ARGUMENT_EVENT_TYPE]);
	take_text(row, COLUMN_CORRELATION_ID, arguments[ARGUMENT_CORRELATION_ID]);
	emit_set_number(row, COLUMN_PARTITION, arguments[ARGUMENT_PARTITION], "partition", 0);
	emit_set_number(row, COLUMN_SCHEMA_ID, arguments[ARGUMENT_SCHEMA_ID], "schema_id", 0);
	emit_set_number(row, COLUMN_MAX_ATTEMPTS, arguments[ARGUMENT_MAX_ATTEMPTS], "max_attempts", 1);
	take_headers(row, arguments[ARGUMENT_HEADERS]);
	take_payload(row, fcinfo);
	if (!PG_ARGISNULL(ARGUMENT_ID))
		event_row_set(row, COLUMN_ID, PG_GETARG_DATUM(ARGUMENT_ID));
	emit_new(row, ENVELOPE_PLAIN);
	return row.values[COLUMN_ID];
}

static void
mark_replayed(EventRow row)
{
	Datum mark = DirectFunctionCall1(jsonb_in, CStringGetDatum("{\"replayed\": \"true\"}"));

	if (!row.nulls[COLUMN_HEADERS])
		mark = DirectFunctionCall2(jsonb_concat, row.values[COLUMN_HEADERS], mark);
	event_row_set(row, COLUMN_HEADERS, mark);
	event_row_set(row, COLUMN_REPLAYED, BoolGetDatum(true));
}

/* A corrected value is encoded by the topic's present schema. */
static void
replace_value(EventRow row, Datum value, char format)
{
	emit_set_value(row, (EncodedValue){PointerGetDatum(PG_DETOAST_DATUM_PACKED(value)), format});
	row.nulls[COLUMN_AVRO_SCHEMA] = true;
	avro_value_convert(row);
}

SQL_FUNCTION(outbox_emit_again);

/* Arguments: the stored row; a topic, value and format to replace its own, if not NULL; replayed. */
Datum
outbox_emit_again(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	EventRowData data;
	EventRow row = event_row_from_composite(&data, PG_GETARG_HEAPTUPLEHEADER(0));
	for (int column = COLUMN_STATE; column < COLUMN_COUNT; column++)
		row.nulls[column] = true;
	if (!PG_ARGISNULL(1))
		take_text(row, COLUMN_TOPIC, fcinfo->args[1]);
	if (!PG_ARGISNULL(2))
		replace_value(row, PG_GETARG_DATUM(2), PG_GETARG_CHAR(3));
	if (PG_GETARG_BOOL(4))
	{
		mark_replayed(row);
		event_row_set(row, COLUMN_CREATED_AT, TimestampTzGetDatum(GetCurrentTimestamp()));
	}
	emit_row(row);
	PG_RETURN_BOOL(true);
}

SQL_FUNCTION(outbox_with_value);

Datum
outbox_with_value(PG_FUNCTION_ARGS)
{
	EventRowData data;
	EventRow row = event_row_from_composite(&data, PG_GETARG_HEAPTUPLEHEADER(0));

	replace_value(row, PG_GETARG_DATUM(1), PG_GETARG_CHAR(2));
	event_row_set(row, COLUMN_SIZE, Int32GetDatum(checked_size(row)));
	return HeapTupleGetDatum(heap_form_tuple(catalog_get()->columns, row.values, row.nulls));
}
