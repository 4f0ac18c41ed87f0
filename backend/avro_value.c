#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "backend/avro_value.h"
#include "backend/emit.h"
#include "backend/topic_options.h"
#include "store/avro_schemas.h"

static StoredSchema *
schema_for(EventRow row)
{
	if (!row.nulls[COLUMN_SCHEMA_ID])
		return nullptr;
	return topic_options_get(event_row_bytes(row, COLUMN_TOPIC)).avro_schema;
}

static void
encode(EventRow row, StoredSchema *schema, Datum payload, Oid type)
{
	bytea *value = avro_encode_datum(avro_schemas_parsed(schema), payload, type);

	emit_set_value(row, (EncodedValue){PointerGetDatum(value), VALUE_BINARY});
	event_row_set(row, COLUMN_AVRO_SCHEMA, UUIDPGetDatum(&schema->fingerprint));
}

/* Straight from the caller's payload. False if no schema applies. */
bool
avro_value_set(EventRow row, Datum payload, Oid type)
{
	StoredSchema *schema = schema_for(row);

	if (schema != nullptr)
		encode(row, schema, payload, type);
	return schema != nullptr;
}

/* For a row that already has its value as JSON, text or bytes. */
void
avro_value_convert(EventRow row)
{
	StoredSchema *schema =
		row.nulls[COLUMN_VALUE] || !row.nulls[COLUMN_AVRO_SCHEMA] ? nullptr : schema_for(row);
	ValueFormat format = DatumGetChar(row.values[COLUMN_FORMAT]);

	if (schema == nullptr)
		return;
	if (format == VALUE_BINARY)
	{
		encode(row, schema, row.values[COLUMN_VALUE], BYTEAOID);
		return;
	}
	Bytes value = event_row_bytes(row, COLUMN_VALUE);
	encode(row, schema,
		   CStringGetTextDatum(pg_any_to_server(pnstrdup(value.data, value.length), value.length, PG_UTF8)),
		   format == VALUE_JSON ? JSONOID : TEXTOID);
}
