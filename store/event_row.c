#include "compat.h"

#include "access/htup_details.h"
#include "utils/typcache.h"

#include "store/event_row.h"

/* The first columns of a stored tuple, which are never NULL and so never move. */
typedef struct FixedColumns
{
	int64 position;
	TimestampTz created_at;
	int64 origin;
	int16 segment;
} FixedColumns;

static_assert(COLUMN_POSITION == 0 && COLUMN_CREATED_AT == 1 && COLUMN_ORIGIN == 2 && COLUMN_SEGMENT == 3,
			  "FixedColumns follows the order of the table");

EventRow
event_row_empty(EventRowData *data)
{
	memset(data->values, 0, sizeof(data->values));
	memset(data->nulls, true, sizeof(data->nulls));
	return (EventRow){data->values, data->nulls};
}

EventRow
event_row_from_composite(EventRowData *data, HeapTupleHeader composite)
{
	TupleDesc columns =
		lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(composite), HeapTupleHeaderGetTypMod(composite));
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(composite), .t_data = composite};

	if (columns->natts != COLUMN_COUNT)
		elog(ERROR, "expected a row of outbox.log");
	heap_deform_tuple(&tuple, columns, data->values, data->nulls);
	ReleaseTupleDesc(columns);
	return (EventRow){data->values, data->nulls};
}

/* The one place that turns a row into a record: emit uses it to validate, and the relay to send. */
void
event_row_record(EventRow row, Record *record)
{
	Event event = {
		.envelope = event_row_envelope(row),
		.id = DatumGetUUIDP(row.values[COLUMN_ID]),
		.source_id = event_row_bytes(row, COLUMN_SOURCE_ID),
		.created_at = DatumGetTimestampTz(row.values[COLUMN_CREATED_AT]),
		.topic = event_row_bytes(row, COLUMN_TOPIC),
		.key = event_row_bytes(row, COLUMN_KEY),
		.event_type = event_row_bytes(row, COLUMN_EVENT_TYPE),
		.correlation_id = event_row_bytes(row, COLUMN_CORRELATION_ID),
		.traceparent = event_row_bytes(row, COLUMN_TRACEPARENT),
		.headers = row.nulls[COLUMN_HEADERS] ? nullptr : DatumGetJsonbP(row.values[COLUMN_HEADERS]),
		.value = event_row_bytes(row, COLUMN_VALUE),
		.format = DatumGetChar(row.values[COLUMN_FORMAT]),
		/* The relay puts the registry's id in place of the 0. */
		.schema_id = event_row_int32(row, COLUMN_SCHEMA_ID, row.nulls[COLUMN_AVRO_SCHEMA] ? -1 : 0),
	};

	record_build(&event, record);
}

/* Fills in what is known only at commit, without forming the tuple again. */
void
event_row_place(HeapTuple tuple, int64 position, int64 origin, int16 segment)
{
	FixedColumns *columns = (FixedColumns *) GETSTRUCT(tuple);

	columns->position = position;
	columns->origin = origin;
	columns->segment = segment;
}
