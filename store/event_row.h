/* A row of outbox.log, taken apart. */
#ifndef OUTBOX_EVENT_ROW_H
#define OUTBOX_EVENT_ROW_H

#include "access/htup.h"
#include "access/tupdesc.h"

#include "format/record.h"

constexpr int RING_SEGMENTS = 4;
constexpr int SEGMENT_LOOSE = -1;
constexpr int SEGMENT_PARKED = -2;

/* In the order of sql/install/10_storage.sql. */
typedef enum Column
{
	COLUMN_POSITION,
	COLUMN_CREATED_AT,
	COLUMN_ORIGIN,
	COLUMN_SEGMENT,
	COLUMN_FORMAT,
	COLUMN_SIZE,
	COLUMN_ID,
	COLUMN_TOPIC,
	COLUMN_KEY,
	COLUMN_EVENT_TYPE,
	COLUMN_CORRELATION_ID,
	COLUMN_TRACEPARENT,
	COLUMN_HEADERS,
	COLUMN_VALUE,
	COLUMN_PARTITION,
	COLUMN_SCHEMA_ID,
	COLUMN_MAX_ATTEMPTS,
	COLUMN_ENVELOPE,
	COLUMN_SOURCE_ID,
	COLUMN_AVRO_SCHEMA,
	COLUMN_REPLAYED,
	COLUMN_STATE,
	COLUMN_REVISION,
	COLUMN_ATTEMPTS,
	COLUMN_LAST_ERROR,
	COLUMN_CHANGED_AT,
	COLUMN_NEXT_ATTEMPT_AT,
	COLUMN_LANE,
	COLUMN_QUEUE,
	COLUMN_HOLDS_TOPIC,
	COLUMN_COUNT
} Column;

/* A view of datums that live elsewhere: in a slot, or in an EventRowData. */
typedef struct EventRow
{
	Datum *values;
	bool *nulls;
} EventRow;

typedef struct EventRowData
{
	Datum values[COLUMN_COUNT];
	bool nulls[COLUMN_COUNT];
} EventRowData;

extern EventRow event_row_empty(EventRowData *data);
extern EventRow event_row_from_composite(EventRowData *data, HeapTupleHeader composite);
extern void event_row_record(EventRow row, Record *record);
extern void event_row_place(HeapTuple tuple, int64 position, int64 origin, int16 segment);

static inline void
event_row_set(EventRow row, Column column, Datum value)
{
	row.values[column] = value;
	row.nulls[column] = false;
}

static inline int64
event_row_int64(EventRow row, Column column)
{
	return DatumGetInt64(row.values[column]);
}

static inline int32
event_row_int32(EventRow row, Column column, int32 if_null)
{
	return row.nulls[column] ? if_null : DatumGetInt32(row.values[column]);
}

static inline Envelope
event_row_envelope(EventRow row)
{
	return row.nulls[COLUMN_ENVELOPE] ? ENVELOPE_PLAIN : DatumGetChar(row.values[COLUMN_ENVELOPE]);
}

static inline Bytes
event_row_bytes(EventRow row, Column column)
{
	return row.nulls[column] ? NO_BYTES : bytes_of_varlena(row.values[column]);
}

#endif
