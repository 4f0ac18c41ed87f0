#include "compat.h"

#include <math.h>

#include "utils/builtins.h"
#include "utils/uuid.h"

#include "format/avro_decimal.h"
#include "format/avro_scalar.h"
#include "format/avro_time.h"

constexpr int LONGEST_VARINT = 10;
#define UUID_PATTERN "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
constexpr char OUT_OF_RANGE[] = "is out of range";

const char avro_wrong_kind[] = "is of the wrong kind";

void
avro_write_long(StringInfo out, int64 value)
{
	uint64 zigzag = value < 0 ? ~((uint64) value << 1) : (uint64) value << 1;

	if (out->len + LONGEST_VARINT >= out->maxlen)
		enlargeStringInfo(out, LONGEST_VARINT);
	for (; zigzag >= 0x80; zigzag >>= 7)
		out->data[out->len++] = (char) (zigzag | 0x80);
	out->data[out->len++] = (char) zigzag;
}

void
avro_write_bytes(StringInfo out, Bytes bytes)
{
	avro_write_long(out, bytes.length);
	appendBinaryStringInfoNT(out, bytes.data, bytes.length);
}

static void
write_little_endian(StringInfo out, uint64 bits, int size)
{
	enlargeStringInfo(out, size);
	for (int i = 0; i < size; i++)
		out->data[out->len++] = (char) (bits >> (8 * i));
}

static const char *
read_integer(const AvroInput *input, int64 *value)
{
	if (input->kind != INPUT_NUMBER)
		return avro_wrong_kind;
	errno = 0;
	char *end;
	*value = strtoll(input->text.data, &end, 10);
	if (errno != 0)
		return OUT_OF_RANGE;
	return *end == '\0' || end[strspn(end, ".0")] == '\0' ? nullptr : "is not a whole number";
}

static const char *
write_integer(StringInfo out, const AvroType *type, const AvroInput *input)
{
	int64 value = 0;
	const char *problem = type->logical != LOGICAL_NONE && input->kind == INPUT_STRING
							  ? avro_time_from_text(type, input->text, &value)
							  : read_integer(input, &value);

	if (problem == nullptr && type->kind == AVRO_INT && value != (int32) value)
		return OUT_OF_RANGE;
	avro_write_long(out, value);
	return problem;
}

/* The strings that stand for what JSON has no number for. */
static const char *
special_float(Bytes text)
{
	static const char *const words[] = {"NaN", "Infinity", "-Infinity"};

	for (size_t i = 0; i < lengthof(words); i++)
		if (bytes_equal(text, bytes_of_string(words[i])))
			return words[i];
	return nullptr;
}

static const char *
write_float(StringInfo out, const AvroType *type, const AvroInput *input)
{
	const char *text = input->kind == INPUT_NUMBER	 ? input->text.data
					   : input->kind == INPUT_STRING ? special_float(input->text)
													 : nullptr;
	union
	{
		float narrow;
		double wide;
		uint32 narrow_bits;
		uint64 wide_bits;
	} value;

	if (text == nullptr)
		return avro_wrong_kind;
	bool infinite;
	if (type->kind == AVRO_FLOAT)
	{
		value.narrow = strtof(text, nullptr);
		infinite = isinf(value.narrow);
		write_little_endian(out, value.narrow_bits, sizeof(float));
	}
	else
	{
		value.wide = strtod(text, nullptr);
		infinite = isinf(value.wide);
		write_little_endian(out, value.wide_bits, sizeof(double));
	}
	return infinite && input->kind == INPUT_NUMBER ? OUT_OF_RANGE : nullptr;
}

static const char *
write_binary(StringInfo out, const AvroType *type, Bytes bytes)
{
	if (type->kind == AVRO_BYTES)
		avro_write_long(out, bytes.length);
	else if (bytes.length != type->size)
		return "has another size than the type";
	appendBinaryStringInfoNT(out, bytes.data, bytes.length);
	return nullptr;
}

static const char *
write_hex(StringInfo out, const AvroType *type, Bytes text)
{
	bool valid = text.length >= 2 && text.length % 2 == 0 && memcmp(text.data, "\\x", 2) == 0;

	for (int i = 2; valid && i < text.length; i++)
		valid = isxdigit((unsigned char) text.data[i]);
	if (!valid)
		return "is not \\x followed by pairs of hexadecimal digits";
	char *bytes = palloc(text.length / 2);
	return write_binary(out, type, (Bytes){bytes, (int) hex_decode(text.data + 2, text.length - 2, bytes)});
}

static const char *
write_uuid(StringInfo out, const AvroType *type, Bytes text)
{
	bool valid = text.length == strlen(UUID_PATTERN);

	for (int i = 0; valid && i < text.length; i++)
		valid = UUID_PATTERN[i] == '-' ? text.data[i] == '-' : isxdigit((unsigned char) text.data[i]);
	if (!valid)
		return "is not a UUID of the form " UUID_PATTERN;
	if (type->kind == AVRO_STRING)
		avro_write_bytes(out, text);
	else
	{
		Datum uuid = DirectFunctionCall1(uuid_in, CStringGetDatum(pnstrdup(text.data, text.length)));

		appendBinaryStringInfoNT(out, (char *) DatumGetUUIDP(uuid)->data, UUID_LEN);
	}
	return nullptr;
}

static const char *
write_decimal(StringInfo out, const AvroType *type, Bytes text)
{
	Bytes unscaled;
	const char *problem = avro_decimal_from_text(text, type->precision, type->scale, &unscaled);

	if (problem != nullptr)
		return problem;
	if (type->kind == AVRO_BYTES)
		avro_write_long(out, unscaled.length);
	else if (unscaled.length > type->size)
		return OUT_OF_RANGE;
	for (int i = unscaled.length; i < type->size; i++)
		appendStringInfoCharMacro(out, IS_HIGHBIT_SET(unscaled.data[0]) ? '\xFF' : '\0');
	appendBinaryStringInfoNT(out, unscaled.data, unscaled.length);
	return nullptr;
}

/* Bytes that hold the unscaled value and then the scale. */
static const char *
write_big_decimal(StringInfo out, Bytes text)
{
	const char *point = memchr(text.data, '.', text.length);
	int scale = point ? (int) Min(text.data + text.length - point - 1, AVRO_MAX_DECIMAL_DIGITS) : 0;
	Bytes unscaled;
	const char *problem = avro_decimal_from_text(text, AVRO_MAX_DECIMAL_DIGITS, scale, &unscaled);

	if (problem != nullptr)
		return problem;
	StringInfoData inner;
	initStringInfo(&inner);
	avro_write_bytes(&inner, unscaled);
	avro_write_long(&inner, scale);
	avro_write_bytes(out, (Bytes){inner.data, inner.len});
	pfree(inner.data);
	return nullptr;
}

static const char *
write_duration(StringInfo out, const AvroInput *input)
{
	int found = 0;

	for (size_t part = 0; part < lengthof(avro_duration_parts); part++)
	{
		int64 value = 0;

		for (int i = 0; i < input->count; i++)
			if (bytes_equal(input->members[i].key, bytes_of_string(avro_duration_parts[part])) &&
				read_integer(&input->members[i], &value) == nullptr && value == (uint32) value)
				found++;
		write_little_endian(out, value, sizeof(uint32));
	}
	return found == input->count ? nullptr
								 : "may have only months, days and milliseconds, each from 0 to 4294967295";
}

static const char *
write_bytes_or_fixed(StringInfo out, const AvroType *type, const AvroInput *input)
{
	bool is_decimal = input->kind == INPUT_NUMBER || input->kind == INPUT_STRING;

	if (input->kind == INPUT_BINARY)
		return write_binary(out, type, input->text);
	switch (type->logical)
	{
		case LOGICAL_DECIMAL:
			return is_decimal ? write_decimal(out, type, input->text) : avro_wrong_kind;
		case LOGICAL_BIG_DECIMAL:
			return is_decimal ? write_big_decimal(out, input->text) : avro_wrong_kind;
		case LOGICAL_DURATION:
			return input->kind == INPUT_OBJECT ? write_duration(out, input) : avro_wrong_kind;
		case LOGICAL_UUID:
			return input->kind == INPUT_STRING ? write_uuid(out, type, input->text) : avro_wrong_kind;
		default:
			return input->kind == INPUT_STRING ? write_hex(out, type, input->text) : avro_wrong_kind;
	}
}

static const char *
write_string_or_enum(StringInfo out, const AvroType *type, Bytes text)
{
	if (type->logical == LOGICAL_UUID)
		return write_uuid(out, type, text);
	if (type->kind == AVRO_STRING)
	{
		avro_write_bytes(out, text);
		return nullptr;
	}
	const AvroMember *symbol = avro_type_member(type, text);
	if (symbol == nullptr)
		return "is not one of the symbols";
	avro_write_long(out, symbol->index);
	return nullptr;
}

const char *
avro_write_scalar(StringInfo out, const AvroType *type, const AvroInput *input)
{
	switch (type->kind)
	{
		case AVRO_NULL:
			return input->kind == INPUT_NULL ? nullptr : avro_wrong_kind;
		case AVRO_BOOLEAN:
			appendStringInfoCharMacro(out, (char) input->count);
			return input->kind == INPUT_BOOLEAN ? nullptr : avro_wrong_kind;
		case AVRO_INT:
		case AVRO_LONG:
			return write_integer(out, type, input);
		case AVRO_FLOAT:
		case AVRO_DOUBLE:
			return write_float(out, type, input);
		case AVRO_BYTES:
		case AVRO_FIXED:
			return write_bytes_or_fixed(out, type, input);
		case AVRO_STRING:
		case AVRO_ENUM:
			return input->kind == INPUT_STRING ? write_string_or_enum(out, type, input->text)
											   : avro_wrong_kind;
		default:
			return avro_wrong_kind;
	}
}

/* Each character stands for the byte of its code point. */
static const char *
write_code_points(StringInfo out, const AvroType *type, Bytes text)
{
	const unsigned char *at = (const unsigned char *) text.data;
	char *bytes = palloc(text.length);
	int length = 0;

	for (const unsigned char *end = at + text.length; at < end; at += pg_utf_mblen(at))
	{
		if (utf8_to_unicode(at) > 0xFF)
			return OUT_OF_RANGE;
		bytes[length++] = (char) utf8_to_unicode(at);
	}
	return write_binary(out, type, (Bytes){bytes, length});
}

const char *
avro_write_default(StringInfo out, const AvroType *type, const AvroInput *input)
{
	if (input->kind == INPUT_STRING && (type->kind == AVRO_BYTES || type->kind == AVRO_FIXED))
		return write_code_points(out, type, input->text);
	if (input->kind != INPUT_STRING || type->kind != AVRO_STRING)
		return avro_write_scalar(out, type, input);
	avro_write_bytes(out, input->text);
	return nullptr;
}
