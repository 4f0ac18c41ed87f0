/* NOLINTBEGIN(misc-no-recursion): types nest, to a bounded depth */
#include "compat.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "format/avro_type.h"
#include "format/json_text.h"

/* The elements of an array of any number of dimensions, in order. */
typedef struct Elements
{
	ArrayType *array;
	ArrayIterator iterator;
} Elements;

typedef Bytes (*StringReader)(const JsonbValue *string);

static void read_json(AvroInput *input, const JsonbValue *json, StringReader read_string, int depth);
static void read_datum(AvroInput *input, Datum value, Oid type, int depth);

static void
set_text(AvroInput *input, AvroInputKind kind, Bytes text)
{
	input->kind = kind;
	input->text = text;
}

/* The members start as nulls. */
static void
set_container(AvroInput *input, AvroInputKind kind, int count, int depth)
{
	if (depth >= AVRO_MAX_DEPTH)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("payload is nested more than %d levels deep", AVRO_MAX_DEPTH));
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	input->kind = kind;
	input->count = count;
	input->members = palloc0(bytes_needed(count, sizeof(AvroInput), 0));
}

/* NaN and the infinities are strings, as in to_jsonb(). */
static void
set_number(AvroInput *input, const char *text)
{
	Bytes number = bytes_of_string(text);

	set_text(input, isdigit((unsigned char) text[number.length - 1]) ? INPUT_NUMBER : INPUT_STRING, number);
}

static void
set_numeric(AvroInput *input, Datum numeric)
{
	set_number(input, DatumGetCString(DirectFunctionCall1(numeric_out, numeric)));
}

static void
set_integer(AvroInput *input, int64 value)
{
	char *text = palloc(MAXINT8LEN + 1);

	set_text(input, INPUT_NUMBER, (Bytes){text, pg_lltoa(value, text)});
}

static void
set_float(AvroInput *input, char *shortest)
{
	if (strchr(shortest, 'e') == nullptr)
		set_number(input, shortest);
	else
		set_numeric(input, DirectFunctionCall3(numeric_in, CStringGetDatum(shortest),
											   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
}

static Bytes
to_utf8(Bytes text)
{
	return GetDatabaseEncoding() == PG_UTF8 ? text : bytes_to_utf8(text);
}

static Bytes
payload_string(const JsonbValue *string)
{
	return to_utf8((Bytes){string->val.string.val, string->val.string.len});
}

static void
read_container(AvroInput *input, JsonbContainer *container, StringReader read_string, int depth)
{
	JsonbIterator *iterator = JsonbIteratorInit(container);

	set_container(input, JsonContainerIsObject(container) ? INPUT_OBJECT : INPUT_ARRAY,
				  (int) JsonContainerSize(container), depth);
	JsonbValue json;
	JsonbIteratorNext(&iterator, &json, true);
	for (int i = 0; i < input->count; i++)
	{
		if (JsonbIteratorNext(&iterator, &json, true) == WJB_KEY)
		{
			input->members[i].key = read_string(&json);
			JsonbIteratorNext(&iterator, &json, true);
		}
		read_json(&input->members[i], &json, read_string, depth + 1);
	}
	pfree(iterator);
}

static void
read_json(AvroInput *input, const JsonbValue *json, StringReader read_string, int depth)
{
	if (json->type == jbvString)
		set_text(input, INPUT_STRING, read_string(json));
	else if (json->type == jbvNumeric)
		set_numeric(input, NumericGetDatum(json->val.numeric));
	else if (json->type == jbvBinary)
		read_container(input, json->val.binary.data, read_string, depth);
	else if (json->type == jbvBool)
	{
		input->kind = INPUT_BOOLEAN;
		input->count = json->val.boolean;
	}
}

static void
read_jsonb(AvroInput *input, Datum value, int depth)
{
	Jsonb *whole = DatumGetJsonbP(value);
	JsonbValue json;

	if (!JsonbExtractScalar(&whole->root, &json))
		JsonbToJsonbValue(whole, &json);
	read_json(input, &json, payload_string, depth);
}

static void
read_row(AvroInput *input, Datum value, int depth)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(value);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	TupleDesc columns =
		lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header), HeapTupleHeaderGetTypMod(header));
	Datum *values = palloc(sizeof(Datum) * columns->natts);
	bool *nulls = palloc(sizeof(bool) * columns->natts);

	heap_deform_tuple(&tuple, columns, values, nulls);
	set_container(input, INPUT_OBJECT, columns->natts, depth);
	input->count = 0;
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);
		AvroInput *member = &input->members[input->count];

		if (column->attisdropped)
			continue;
		input->count++;
		member->key = to_utf8(bytes_of_string(pstrdup(NameStr(column->attname))));
		if (!nulls[i])
			read_datum(member, values[i], column->atttypid, depth + 1);
	}
	ReleaseTupleDesc(columns);
}

static void
read_dimension(AvroInput *input, const Elements *elements, int dimension, int depth)
{
	int dimensions = ARR_NDIM(elements->array);

	set_container(input, INPUT_ARRAY, dimensions > 0 ? ARR_DIMS(elements->array)[dimension] : 0, depth);
	for (int i = 0; i < input->count; i++)
	{
		Datum value;
		bool is_null;

		if (dimension + 1 < dimensions)
			read_dimension(&input->members[i], elements, dimension + 1, depth + 1);
		else if (array_iterate(elements->iterator, &value, &is_null) && !is_null)
			read_datum(&input->members[i], value, ARR_ELEMTYPE(elements->array), depth + 1);
	}
}

static void
read_array(AvroInput *input, Datum value, int depth)
{
	ArrayType *array = DatumGetArrayTypeP(value);
	Elements elements = {array, array_create_iterator(array, 0, nullptr)};

	read_dimension(input, &elements, 0, depth);
}

static void
read_interval(AvroInput *input, const Interval *interval, int depth)
{
	int64 parts[] = {interval->month, interval->day, interval->time / 1000};

	set_container(input, INPUT_OBJECT, lengthof(parts), depth);
	for (size_t i = 0; i < lengthof(parts); i++)
	{
		input->members[i].key = bytes_of_string(avro_duration_parts[i]);
		set_integer(&input->members[i], parts[i]);
	}
}

static void
read_other(AvroInput *input, Datum value, Oid type, int depth)
{
	Oid base_type = getBaseType(type);
	Oid output;
	bool is_varlena;

	if (base_type != type)
		read_datum(input, value, base_type, depth);
	else if (type_is_rowtype(type))
		read_row(input, value, depth);
	else if (type_is_array(type))
		read_array(input, value, depth);
	else
	{
		getTypeOutputInfo(type, &output, &is_varlena);
		set_text(input, INPUT_STRING, to_utf8(bytes_of_string(OidOutputFunctionCall(output, value))));
	}
}

static void
read_datum(AvroInput *input, Datum value, Oid type, int depth)
{
	static const int utc = 0;

	switch (type)
	{
		case BOOLOID:
			input->kind = INPUT_BOOLEAN;
			input->count = DatumGetBool(value);
			break;
		case INT2OID:
			set_integer(input, DatumGetInt16(value));
			break;
		case INT4OID:
			set_integer(input, DatumGetInt32(value));
			break;
		case INT8OID:
			set_integer(input, DatumGetInt64(value));
			break;
		case FLOAT4OID:
			set_float(input, float_to_shortest_decimal(DatumGetFloat4(value)));
			break;
		case FLOAT8OID:
			set_float(input, double_to_shortest_decimal(DatumGetFloat8(value)));
			break;
		case NUMERICOID:
			set_numeric(input, value);
			break;
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
			set_text(input, INPUT_STRING, to_utf8(bytes_of_varlena(value)));
			break;
		case BYTEAOID:
			set_text(input, INPUT_BINARY, bytes_of_varlena(value));
			break;
		case UUIDOID:
			set_text(input, INPUT_STRING,
					 bytes_of_string(DatumGetCString(DirectFunctionCall1(uuid_out, value))));
			break;
		case DATEOID:
		case TIMEOID:
		case TIMETZOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			set_text(input, INPUT_STRING, bytes_of_string(JsonEncodeDateTime(nullptr, value, type, &utc)));
			break;
		case INTERVALOID:
			read_interval(input, DatumGetIntervalP(value), depth);
			break;
		case JSONOID:
			read_jsonb(input, DirectFunctionCall1(jsonb_in, CStringGetDatum(TextDatumGetCString(value))),
					   depth);
			break;
		case JSONBOID:
			read_jsonb(input, value, depth);
			break;
		case RECORDOID:
			read_row(input, value, depth);
			break;
		default:
			read_other(input, value, type, depth);
	}
}

AvroInput *
avro_input_of_datum(Datum value, Oid type)
{
	AvroInput *input = palloc0(sizeof(AvroInput));

	read_datum(input, value, type, 0);
	return input;
}

AvroInput *
avro_input_of_default(const JsonbValue *json)
{
	AvroInput *input = palloc0(sizeof(AvroInput));

	read_json(input, json, json_text_string, 0);
	return input;
}
/* NOLINTEND(misc-no-recursion) */
