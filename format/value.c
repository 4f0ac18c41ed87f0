#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "format/json_datum.h"
#include "format/value.h"

static Datum
utf8_bytea(Datum text)
{
	Datum whole = PointerGetDatum(PG_DETOAST_DATUM_PACKED(text));
	Bytes original = bytes_of_varlena(whole);
	Bytes converted = bytes_to_utf8(original);

	if (converted.data == original.data)
		return whole;
	return PointerGetDatum(cstring_to_text_with_len(converted.data, converted.length));
}

/* A text is built in place, after room for its length. */
void
value_begin_text(StringInfo text)
{
	initStringInfo(text);
	text->len = VARHDRSZ;
}

Datum
value_end_text(StringInfo text)
{
	SET_VARSIZE(text->data, text->len);
	return PointerGetDatum(text->data);
}

/* In the database's encoding. */
Datum
value_to_json(Datum payload, Oid type, PinnedSettings *pinned)
{
	StringInfoData json;

	value_begin_text(&json);
	json_datum_print(&json, payload, type, pinned);
	return value_end_text(&json);
}

EncodedValue
value_of_json(Datum json)
{
	return (EncodedValue){utf8_bytea(json), VALUE_JSON};
}

/* With `pinned` NULL, the session's settings apply. */
EncodedValue
value_encode(Datum payload, Oid type, PinnedSettings *pinned)
{
	if (!OidIsValid(type))
		ereport(ERROR, errcode(ERRCODE_INDETERMINATE_DATATYPE),
				errmsg("could not determine the payload's type"));
	switch (type < FirstGenbkiObjectId ? type : getBaseType(type))
	{
		case BYTEAOID:
			return (EncodedValue){PointerGetDatum(PG_DETOAST_DATUM_PACKED(payload)), VALUE_BINARY};
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
			return (EncodedValue){utf8_bytea(payload), VALUE_TEXT};
		case JSONOID:
			return value_of_json(payload);
		default:
			return value_of_json(value_to_json(payload, type, pinned));
	}
}

static void *
check_json(char *text)
{
	return DatumGetPointer(DirectFunctionCall1(json_in, CStringGetDatum(text)));
}

static void *
parse_json(char *text)
{
	return DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(text)));
}

static void *
quote_text(char *text)
{
	JsonbValue string = {.type = jbvString, .val.string = {.len = (int) strlen(text), .val = text}};

	return JsonbValueToJsonb(&string);
}

/*
 * NULL if the value is not fit for the conversion. The conversions only allocate memory, so no
 * subtransaction is needed to recover.
 */
static void *
try_conversion(void *(*convert)(char *), Bytes value)
{
	MemoryContext caller = CurrentMemoryContext;
	void *volatile result = nullptr;

	PG_TRY();
	{
		result = convert(pg_any_to_server(pnstrdup(value.data, value.length), value.length, PG_UTF8));
	}
	PG_CATCH();
	{
		int category = ERRCODE_TO_CATEGORY(geterrcode());

		/* Before PostgreSQL 16, a \u escape that the encoding lacks counts as a syntax error. */
		if (category != ERRCODE_DATA_EXCEPTION && category != ERRCODE_PROGRAM_LIMIT_EXCEEDED &&
			category != ERRCODE_FEATURE_NOT_SUPPORTED && geterrcode() != ERRCODE_SYNTAX_ERROR)
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
		FlushErrorState();
	}
	PG_END_TRY();
	return result;
}

/* Costs a parse, so it is only for where the difference between text and JSON shows in the record. */
ValueFormat
value_true_format(EncodedValue value)
{
	if (value.format == VALUE_TEXT && try_conversion(check_json, bytes_of_varlena(value.bytes)) != nullptr)
		return VALUE_JSON;
	return value.format;
}

/* Any bytes, in the database's encoding; none unless they are UTF-8 that it can hold. */
Bytes
value_as_text(Bytes value)
{
	if (value.data == nullptr || !pg_verify_mbstr(PG_UTF8, value.data, value.length, true))
		return NO_BYTES;
	if (GetDatabaseEncoding() == PG_UTF8)
		return value;
	Jsonb *quoted = try_conversion(quote_text, value);
	if (quoted == nullptr)
		return NO_BYTES;
	JsonbValue string;
	JsonbExtractScalar(&quoted->root, &string);
	return (Bytes){string.val.string.val, string.val.string.len};
}

/* Drivers send JSON as text, so text that parses counts as JSON too. */
Jsonb *
value_as_jsonb(Bytes value, ValueFormat format)
{
	if (format == VALUE_BINARY)
		return nullptr;
	Jsonb *json = try_conversion(parse_json, value);
	return json != nullptr ? json : try_conversion(quote_text, value);
}
