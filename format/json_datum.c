/* NOLINTBEGIN(misc-no-recursion): types nest, and the stack's depth is checked */
#include "compat.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "format/json_datum.h"

typedef enum JsonKind
{
	KIND_BOOLEAN,
	KIND_INTEGER,
	KIND_NUMERIC,
	KIND_FLOAT,
	KIND_TEXT,
	KIND_TIME,
	KIND_JSON,
	KIND_JSONB,
	KIND_ROW,
	KIND_ARRAY,
	KIND_CAST,
	KIND_OTHER
} JsonKind;

typedef struct JsonType
{
	JsonKind kind;
	Oid oid;	  /* never a domain */
	Oid function; /* prints a float or another type, or casts to json */
} JsonType;

typedef struct Elements
{
	ArrayType *array;
	ArrayIterator iterator;
	JsonType type;
} Elements;

static JsonType classify(Oid type);
static void print_value(StringInfo out, Datum value, JsonType type, PinnedSettings *pinned);

static JsonType
classify_by_catalog(Oid type)
{
	const TypeCacheEntry *entry = lookup_type_cache(type, 0);

	if (entry->typtype == TYPTYPE_DOMAIN)
		return classify(getBaseType(type));
	if (entry->typtype == TYPTYPE_COMPOSITE || type == RECORDOID)
		return (JsonType){KIND_ROW, type};
	if (IsTrueArrayType(entry) || type == ANYARRAYOID || type == ANYCOMPATIBLEARRAYOID)
		return (JsonType){KIND_ARRAY, type};
	Oid function;
	if (type >= FirstNormalObjectId &&
		find_coercion_pathway(JSONOID, type, COERCION_EXPLICIT, &function) == COERCION_PATH_FUNC)
		return (JsonType){KIND_CAST, type, function};
	bool is_varlena;
	getTypeOutputInfo(type, &function, &is_varlena);
	return (JsonType){KIND_OTHER, type, function};
}

static JsonType
classify(Oid type)
{
	switch (type)
	{
		case BOOLOID:
			return (JsonType){KIND_BOOLEAN, type};
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return (JsonType){KIND_INTEGER, type};
		case NUMERICOID:
			return (JsonType){KIND_NUMERIC, type};
		case FLOAT4OID:
			return (JsonType){KIND_FLOAT, type, F_FLOAT4OUT};
		case FLOAT8OID:
			return (JsonType){KIND_FLOAT, type, F_FLOAT8OUT};
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
			return (JsonType){KIND_TEXT, type};
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return (JsonType){KIND_TIME, type};
		case JSONOID:
			return (JsonType){KIND_JSON, type};
		case JSONBOID:
			return (JsonType){KIND_JSONB, type};
		case UUIDOID:
			return (JsonType){KIND_OTHER, type, F_UUID_OUT};
		default:
			return classify_by_catalog(type);
	}
}

static void
print_row(StringInfo out, Datum value, PinnedSettings *pinned)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(value);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	TupleDesc columns =
		lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header), HeapTupleHeaderGetTypMod(header));
	Datum *values = palloc((sizeof(Datum) + sizeof(bool)) * columns->natts);
	bool *nulls = (bool *) (values + columns->natts);
	int printed = 0;

	check_stack_depth();
	heap_deform_tuple(&tuple, columns, values, nulls);
	json_print_literal(out, "{");
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		if (column->attisdropped)
			continue;
		if (printed++ > 0)
			json_print_literal(out, ",");
		json_print_string(out, bytes_of_string(NameStr(column->attname)));
		json_print_literal(out, ":");
		if (nulls[i])
			json_print_literal(out, "null");
		else
			json_datum_print(out, values[i], column->atttypid, pinned);
	}
	json_print_literal(out, "}");
	pfree(values);
	ReleaseTupleDesc(columns);
}

static void
print_dimension(StringInfo out, const Elements *elements, int dimension, PinnedSettings *pinned)
{
	int dimensions = ARR_NDIM(elements->array);
	int count = dimensions > 0 ? ARR_DIMS(elements->array)[dimension] : 0;

	json_print_literal(out, "[");
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (i > 0)
			json_print_literal(out, ",");
		Datum value;
		bool is_null;
		if (dimension + 1 < dimensions)
			print_dimension(out, elements, dimension + 1, pinned);
		else if (array_iterate(elements->iterator, &value, &is_null) && !is_null)
			print_value(out, value, elements->type, pinned);
		else
			json_print_literal(out, "null");
	}
	json_print_literal(out, "]");
}

static void
print_array(StringInfo out, Datum value, PinnedSettings *pinned)
{
	ArrayType *array = DatumGetArrayTypeP(value);
	Elements elements = {array, array_create_iterator(array, 0, nullptr), classify(ARR_ELEMTYPE(array))};

	check_stack_depth();
	print_dimension(out, &elements, 0, pinned);
	array_free_iterator(elements.iterator);
}

static void
print_integer(StringInfo out, Datum value, Oid type)
{
	int64 number = type == INT8OID	 ? DatumGetInt64(value)
				   : type == INT4OID ? DatumGetInt32(value)
									 : DatumGetInt16(value);

	enlargeStringInfo(out, MAXINT8LEN + 1);
	out->len += pg_lltoa(number, out->data + out->len);
}

static void
print_time(StringInfo out, Datum value, Oid type, bool in_utc)
{
	static const int utc = 0;
	char text[MAXDATELEN + 1];

	json_print_string(out, bytes_of_string(JsonEncodeDateTime(text, value, type, in_utc ? &utc : nullptr)));
}

static void
print_json(StringInfo out, Datum json)
{
	Bytes text = bytes_of_varlena(json);

	json_print_raw(out, text.data, text.length);
}

static void
print_by_function(StringInfo out, Datum value, JsonType type, PinnedSettings *pinned)
{
	pinned_settings_prepare_call(pinned, type.function);
	Datum result = OidFunctionCall1(type.function, value);
	if (type.kind == KIND_CAST)
		print_json(out, result);
	else if (type.kind == KIND_FLOAT)
		json_print_number(out, DatumGetCString(result));
	else
		json_print_string(out, bytes_of_string(DatumGetCString(result)));
}

static void
print_value(StringInfo out, Datum value, JsonType type, PinnedSettings *pinned)
{
	switch (type.kind)
	{
		case KIND_BOOLEAN:
			appendStringInfoString(out, DatumGetBool(value) ? "true" : "false");
			break;
		case KIND_INTEGER:
			print_integer(out, value, type.oid);
			break;
		case KIND_NUMERIC:
			json_print_numeric(out, value);
			break;
		case KIND_TEXT:
			json_print_string(out, bytes_of_varlena(value));
			break;
		case KIND_TIME:
			print_time(out, value, type.oid, pinned != nullptr);
			break;
		case KIND_JSON:
			print_json(out, value);
			break;
		case KIND_JSONB:
			json_print_jsonb(out, DatumGetJsonbP(value));
			break;
		case KIND_ROW:
			print_row(out, value, pinned);
			break;
		case KIND_ARRAY:
			print_array(out, value, pinned);
			break;
		default:
			print_by_function(out, value, type, pinned);
	}
}

void
json_datum_print(StringInfo out, Datum value, Oid type, PinnedSettings *pinned)
{
	print_value(out, value, classify(type), pinned);
}
/* NOLINTEND(misc-no-recursion) */
