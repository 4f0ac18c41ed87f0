/* Common types have a direct path. Any other is printed by the server, under fixed settings. */
#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

#include "format/cell.h"

/* Allocates in the current memory context. */
void
cell_type_init(CellType *type, Oid oid)
{
	Oid output;
	bool is_varlena;

	type->base_type = getBaseType(oid);
	getTypeOutputInfo(type->base_type, &output, &is_varlena);
	fmgr_info(output, &type->output);
	type->encoder = value_encoder(oid, CurrentMemoryContext);
}

static bool
is_text(const CellType *type)
{
	return type->base_type == TEXTOID || type->base_type == VARCHAROID || type->base_type == BPCHAROID;
}

static bool
ignores_settings(const CellType *type)
{
	switch (type->base_type)
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case NUMERICOID:
		case UUIDOID:
		case JSONOID:
		case JSONBOID:
			return true;
		default:
			return is_text(type) || type->output.fn_addr == enum_out;
	}
}

/* Returns what unpin_settings() needs. After an error, the abort restores the settings. */
static int
pin_settings(const CellType *type)
{
	static const char *const pinned[][2] = {
		{"timezone", "UTC"},		 {"datestyle", "ISO"},	  {"intervalstyle", "iso_8601"},
		{"extra_float_digits", "1"}, {"bytea_output", "hex"}, {"search_path", "pg_catalog, pg_temp"}};
	int level;

	if (ignores_settings(type))
		return 0;
	level = NewGUCNestLevel();
	for (int i = 0; i < lengthof(pinned); i++)
		set_config_option(pinned[i][0], pinned[i][1], PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
						  false);
	return level;
}

static void
unpin_settings(int level)
{
	if (level > 0)
		AtEOXact_GUC(true, level);
}

/* A detoasted text. */
Datum
cell_text(CellType *type, Datum value)
{
	int level;
	char *text;

	if (is_text(type))
		return PointerGetDatum(PG_DETOAST_DATUM_PACKED(value));
	level = pin_settings(type);
	text = OutputFunctionCall(&type->output, value);
	unpin_settings(level);
	return CStringGetTextDatum(text);
}

/* As outbox.emit() encodes a payload. */
EncodedValue
cell_encode(CellType *type, Datum value)
{
	int level = type->base_type == BYTEAOID ? 0 : pin_settings(type);
	EncodedValue encoded = value_encode(type->encoder, value);

	unpin_settings(level);
	return encoded;
}

static void
append_integer(StringInfo json, int64 value)
{
	enlargeStringInfo(json, MAXINT8LEN + 1);
	json->len += pg_lltoa(value, json->data + json->len);
}

static void
append_quoted(StringInfo json, const char *harmless)
{
	appendStringInfoCharMacro(json, '"');
	appendStringInfoString(json, harmless);
	appendStringInfoCharMacro(json, '"');
}

static void
append_text(StringInfo json, Bytes text)
{
	bool needs_escapes = false;

	for (int i = 0; i < text.length; i++)
		needs_escapes |= (unsigned char) text.data[i] < ' ' || text.data[i] == '"' || text.data[i] == '\\';
	if (needs_escapes)
	{
		escape_json(json, pnstrdup(text.data, text.length));
		return;
	}
	appendStringInfoCharMacro(json, '"');
	appendBinaryStringInfo(json, text.data, text.length);
	appendStringInfoCharMacro(json, '"');
}

static void
append_numeric(StringInfo json, Datum value)
{
	Numeric number = DatumGetNumeric(value);
	const char *text = DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(number)));

	if (numeric_is_nan(number) || numeric_is_inf(number))
		append_quoted(json, text);
	else
		appendStringInfoString(json, text);
}

static void
append_time(StringInfo json, Oid type, Datum value)
{
	const int utc = 0;
	char text[MAXDATELEN + 1];

	append_quoted(json, JsonEncodeDateTime(text, value, type, &utc));
}

static void
append_any(StringInfo json, CellType *type, Datum value)
{
	int level = pin_settings(type);
	Bytes text = bytes_of_varlena(value_to_json(type->encoder, value));

	unpin_settings(level);
	appendBinaryStringInfo(json, text.data, text.length);
}

/* What to_json() gives, in the database's encoding. */
void
cell_append_json(CellType *type, Datum value, StringInfo json)
{
	switch (type->base_type)
	{
		case BOOLOID:
			appendStringInfoString(json, DatumGetBool(value) ? "true" : "false");
			break;
		case INT4OID:
			append_integer(json, DatumGetInt32(value));
			break;
		case INT8OID:
			append_integer(json, DatumGetInt64(value));
			break;
		case NUMERICOID:
			append_numeric(json, value);
			break;
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			append_time(json, type->base_type, value);
			break;
		default:
			if (is_text(type))
				append_text(json, bytes_of_varlena(value));
			else
				append_any(json, type, value);
	}
}
