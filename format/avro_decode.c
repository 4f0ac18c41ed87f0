/*
 * Reads bytes that anyone may have written. After the first problem every read gives zero and every loop
 * ends, so that callers need not check each step.
 */
/* NOLINTBEGIN(misc-no-recursion): types nest, to a bounded depth */
#include "compat.h"

#include <math.h>

#include "catalog/namespace.h"
#include "common/shortest_dec.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/uuid.h"

#include "format/avro_decimal.h"
#include "format/avro_time.h"

/* A null or an empty record takes no bytes, so what is built is charged to a budget, in bytes of memory. */
constexpr int BASE_BUDGET = 4 * 1024 * 1024;
constexpr int BUDGET_PER_BYTE = 1024;
constexpr int VALUE_COST = 32;
constexpr int CONTAINER_COST = 256;

constexpr char CUT_SHORT[] = "the value ends too early";
constexpr char TOO_LARGE[] = "the value is too large as JSON";

typedef struct Decoder
{
	Bytes rest;
	const char *problem;
	int64 budget;
	int depth;
	JsonbParseState *builder;
	JsonbValue *result;
} Decoder;

static void decode(Decoder *decoder, const AvroType *type, JsonbIteratorToken token);

static void
fail(Decoder *decoder, const char *problem)
{
	if (decoder->problem == nullptr)
		decoder->problem = problem;
	decoder->rest.length = 0;
}

static Bytes
read_fixed(Decoder *decoder, int64 length)
{
	Bytes bytes = {decoder->rest.data, 0};

	if (length < 0 || length > decoder->rest.length)
		fail(decoder, length < 0 ? "a length is negative" : CUT_SHORT);
	else
		bytes.length = (int) length;
	decoder->rest = (Bytes){bytes.data + bytes.length, decoder->rest.length - bytes.length};
	return bytes;
}

static uint64
read_little_endian(Decoder *decoder, int size)
{
	Bytes bytes = read_fixed(decoder, size);
	uint64 bits = 0;

	for (int i = 0; i < bytes.length; i++)
		bits |= (uint64) (uint8) bytes.data[i] << (8 * i);
	return bits;
}

static int64
read_long(Decoder *decoder)
{
	uint64 zigzag = 0;
	uint64 byte = 0x80;

	for (int shift = 0; byte >= 0x80; shift += 7)
	{
		byte = read_little_endian(decoder, 1);
		if (shift == 63 && byte > 1)
		{
			fail(decoder, "a number has more than 64 bits");
			return 0;
		}
		zigzag |= (byte & 0x7F) << shift;
	}
	return (int64) (zigzag & 1 ? ~(zigzag >> 1) : zigzag >> 1);
}

static Bytes
read_bytes(Decoder *decoder)
{
	return read_fixed(decoder, read_long(decoder));
}

static const AvroMember *
read_member(Decoder *decoder, const AvroType *type)
{
	int64 index = read_long(decoder);

	if (index < 0 || index >= type->count)
		fail(decoder, type->kind == AVRO_ENUM ? "an enum has no such symbol" : "a union has no such branch");
	return decoder->problem ? nullptr : &type->members[index];
}

static JsonbValue
string_value(Bytes text)
{
	return (JsonbValue){jbvString, .val.string = {.len = text.length, .val = (char *) text.data}};
}

static JsonbValue
integer_value(int64 value)
{
	return (JsonbValue){jbvNumeric, .val.numeric = int64_to_numeric(value)};
}

static JsonbValue
number_value(const char *text)
{
	Datum number = DirectFunctionCall3(numeric_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid),
									   Int32GetDatum(-1));

	return (JsonbValue){jbvNumeric, .val.numeric = DatumGetNumeric(number)};
}

static Bytes
convert(Decoder *decoder, Bytes text)
{
	Oid conversion = FindDefaultConversionProc(PG_UTF8, GetDatabaseEncoding());
	int size = bytes_needed(text.length, MAX_CONVERSION_GROWTH, 1);
	char *converted = palloc(size);

	if (OidIsValid(conversion) &&
		pg_do_encoding_conversion_buf(conversion, PG_UTF8, GetDatabaseEncoding(), (unsigned char *) text.data,
									  text.length, (unsigned char *) converted, size, true) == text.length)
		return bytes_of_string(converted);
	fail(decoder, "a string has a character that the database's encoding lacks");
	return text;
}

static JsonbValue
read_string(Decoder *decoder)
{
	Bytes text = read_bytes(decoder);

	if (!pg_verify_mbstr(PG_UTF8, text.data, text.length, true))
		fail(decoder, memchr(text.data, '\0', text.length) ? "a string has a NUL, which jsonb cannot hold"
														   : "a string is not UTF-8");
	else if (GetDatabaseEncoding() != PG_UTF8 && GetDatabaseEncoding() != PG_SQL_ASCII)
		text = convert(decoder, text);
	return string_value(text);
}

static JsonbValue
read_boolean(Decoder *decoder)
{
	uint64 byte = read_little_endian(decoder, 1);

	if (byte > 1)
		fail(decoder, "a boolean is neither 0 nor 1");
	return (JsonbValue){jbvBool, .val.boolean = byte == 1};
}

static JsonbValue
read_integer(Decoder *decoder, const AvroType *type)
{
	int64 value = read_long(decoder);
	const char *time = type->logical != LOGICAL_NONE ? avro_time_to_text(type, value) : nullptr;

	if (type->kind == AVRO_INT && value != (int32) value)
		fail(decoder, "an int has more than 32 bits");
	return time ? string_value(bytes_of_string(time)) : integer_value(value);
}

static JsonbValue
read_float(Decoder *decoder, const AvroType *type)
{
	uint64 bits = read_little_endian(decoder, type->kind == AVRO_FLOAT ? sizeof(float) : sizeof(double));
	uint32 narrow_bits = (uint32) bits;
	float narrow;

	memcpy(&narrow, &narrow_bits, sizeof(narrow));
	double wide;
	memcpy(&wide, &bits, sizeof(wide));
	char *text =
		type->kind == AVRO_FLOAT ? float_to_shortest_decimal(narrow) : double_to_shortest_decimal(wide);
	if (isfinite(type->kind == AVRO_FLOAT ? narrow : wide))
		return number_value(text);
	return string_value(bytes_of_string(text));
}

static JsonbValue
decimal_value(Decoder *decoder, Bytes unscaled, int64 scale)
{
	const char *text = avro_decimal_to_text(unscaled, scale);

	if (text == nullptr)
		fail(decoder, "a decimal has more than " CppAsString2(AVRO_MAX_DECIMAL_DIGITS) " digits");
	return text ? number_value(text) : (JsonbValue){jbvNull};
}

static JsonbValue
big_decimal_value(Decoder *decoder, Bytes bytes)
{
	Decoder inner = {bytes};
	Bytes unscaled = read_bytes(&inner);
	int64 scale = read_long(&inner);

	if (inner.problem != nullptr || inner.rest.length > 0)
		fail(decoder, "a big-decimal is malformed");
	return decimal_value(decoder, unscaled, scale);
}

static JsonbValue
hex_value(Bytes bytes)
{
	char *text = palloc(bytes_needed(bytes.length, 2, 2));

	text[0] = '\\';
	text[1] = 'x';
	return string_value((Bytes){text, 2 + (int) hex_encode(bytes.data, bytes.length, text + 2)});
}

static JsonbValue
read_binary(Decoder *decoder, const AvroType *type)
{
	Bytes bytes = type->kind == AVRO_FIXED ? read_fixed(decoder, type->size) : read_bytes(decoder);

	if (decoder->problem != nullptr || type->logical == LOGICAL_NONE)
		return hex_value(bytes);
	if (type->logical == LOGICAL_UUID)
		return string_value(
			bytes_of_string(DatumGetCString(DirectFunctionCall1(uuid_out, PointerGetDatum(bytes.data)))));
	if (type->logical == LOGICAL_BIG_DECIMAL)
		return big_decimal_value(decoder, bytes);
	return decimal_value(decoder, bytes, type->scale);
}

static JsonbValue
read_scalar(Decoder *decoder, const AvroType *type)
{
	const AvroMember *symbol;

	switch (type->kind)
	{
		case AVRO_BOOLEAN:
			return read_boolean(decoder);
		case AVRO_INT:
		case AVRO_LONG:
			return read_integer(decoder, type);
		case AVRO_FLOAT:
		case AVRO_DOUBLE:
			return read_float(decoder, type);
		case AVRO_BYTES:
		case AVRO_FIXED:
			return read_binary(decoder, type);
		case AVRO_STRING:
			return read_string(decoder);
		case AVRO_ENUM:
			symbol = read_member(decoder, type);
			return string_value(symbol ? symbol->name : NO_BYTES);
		default:
			return (JsonbValue){jbvNull};
	}
}

static bool
spend(Decoder *decoder, int64 cost)
{
	decoder->budget -= cost;
	if (decoder->budget < 0)
		fail(decoder, TOO_LARGE);
	return decoder->problem == nullptr;
}

static void
push(Decoder *decoder, JsonbIteratorToken token, JsonbValue value)
{
	int64 size = value.type == jbvString	? value.val.string.len
				 : value.type == jbvNumeric ? VARSIZE(value.val.numeric)
											: 0;

	if (!spend(decoder, VALUE_COST + size))
		return;
	if (decoder->builder != nullptr)
		pushJsonbValue(&decoder->builder, token, &value);
	else
		decoder->result = memcpy(palloc(sizeof(value)), &value, sizeof(value));
}

static void
decode_fields(Decoder *decoder, const AvroType *type)
{
	for (int i = 0; i < type->count && decoder->problem == nullptr; i++)
	{
		push(decoder, WJB_KEY, string_value(type->members[i].name));
		decode(decoder, type->members[i].type, WJB_VALUE);
	}
}

static void
decode_duration(Decoder *decoder)
{
	for (size_t i = 0; i < lengthof(avro_duration_parts); i++)
	{
		push(decoder, WJB_KEY, string_value(bytes_of_string(avro_duration_parts[i])));
		push(decoder, WJB_VALUE, integer_value((int64) read_little_endian(decoder, sizeof(uint32))));
	}
}

/* A negative count is followed by the block's size, which only serves readers that skip it. */
static uint64
read_block_count(Decoder *decoder)
{
	int64 count = read_long(decoder);

	if (count >= 0)
		return count;
	read_long(decoder);
	return -(uint64) count;
}

static void
decode_blocks(Decoder *decoder, const AvroType *type)
{
	for (uint64 count = read_block_count(decoder); count > 0; count = read_block_count(decoder))
		for (; count > 0 && decoder->problem == nullptr; count--)
		{
			if (type->kind == AVRO_MAP)
				push(decoder, WJB_KEY, read_string(decoder));
			decode(decoder, type->item, type->kind == AVRO_MAP ? WJB_VALUE : WJB_ELEM);
		}
}

static void
decode_container(Decoder *decoder, const AvroType *type)
{
	bool is_array = type->kind == AVRO_ARRAY;

	CHECK_FOR_INTERRUPTS();
	if (decoder->depth >= AVRO_MAX_DEPTH || stack_is_too_deep())
		fail(decoder, "the value is nested more than " CppAsString2(AVRO_MAX_DEPTH) " levels deep");
	if (!spend(decoder, CONTAINER_COST))
		return;
	decoder->depth++;
	pushJsonbValue(&decoder->builder, is_array ? WJB_BEGIN_ARRAY : WJB_BEGIN_OBJECT, nullptr);
	if (type->kind == AVRO_RECORD)
		decode_fields(decoder, type);
	else if (type->kind == AVRO_FIXED)
		decode_duration(decoder);
	else
		decode_blocks(decoder, type);
	decoder->depth--;
	if (decoder->problem == nullptr)
		decoder->result =
			pushJsonbValue(&decoder->builder, is_array ? WJB_END_ARRAY : WJB_END_OBJECT, nullptr);
}

static void
decode(Decoder *decoder, const AvroType *type, JsonbIteratorToken token)
{
	if (type->kind == AVRO_UNION)
	{
		const AvroMember *branch = read_member(decoder, type);

		if (branch != nullptr)
			decode(decoder, branch->type, token);
	}
	else if (type->kind == AVRO_RECORD || type->kind == AVRO_ARRAY || type->kind == AVRO_MAP ||
			 type->logical == LOGICAL_DURATION)
		decode_container(decoder, type);
	else
		push(decoder, token, read_scalar(decoder, type));
}

Jsonb *
avro_decode(const AvroSchema *schema, Bytes value, const char **problem)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "outbox Avro decoder", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Decoder decoder = {
		.rest = value.length > 0 ? value : bytes_of_string(""),
		.budget = Min(BASE_BUDGET + (int64) BUDGET_PER_BYTE * value.length, AVRO_MAX_VALUE_BYTES),
	};

	if (value.length > AVRO_MAX_VALUE_BYTES)
		fail(&decoder, TOO_LARGE);
	decode(&decoder, schema, WJB_VALUE);
	if (decoder.rest.length > 0)
		fail(&decoder, "bytes are left over after the value");
	MemoryContextSwitchTo(caller);
	Jsonb *json = decoder.problem ? nullptr : JsonbValueToJsonb(decoder.result);
	MemoryContextDelete(scratch);
	*problem = decoder.problem;
	return json;
}
/* NOLINTEND(misc-no-recursion) */
