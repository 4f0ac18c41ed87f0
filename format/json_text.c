#include "compat.h"

#include "utils/builtins.h"

#include "format/json_text.h"

constexpr char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";

/* A disguised character is this one, and then its code point in hexadecimal. */
constexpr int DISGUISE = 1;
constexpr int DISGUISE_DIGITS = 6;
constexpr int ESCAPE_LENGTH = 6;
constexpr int REPLACEMENT_CHARACTER = 0xFFFD;

Bytes
json_text_without_mark(Bytes text)
{
	int length = strlen(BYTE_ORDER_MARK);

	if (text.length >= length && memcmp(text.data, BYTE_ORDER_MARK, length) == 0)
		return (Bytes){text.data + length, text.length - length};
	return text;
}

static pg_wchar
read_hex(const char *digits, int count)
{
	char copy[DISGUISE_DIGITS + 1] = "";

	memcpy(copy, digits, count);
	return (pg_wchar) strtoul(copy, nullptr, 16);
}

/* The code unit of a \uXXXX at this place, or -1. */
static int
escaped_unit(const char *at)
{
	if (at[0] != '\\' || at[1] != 'u')
		return -1;
	for (int i = 2; i < ESCAPE_LENGTH; i++)
		if (!isxdigit((unsigned char) at[i]))
			return -1;
	return (int) read_hex(at + 2, ESCAPE_LENGTH - 2);
}

/* Copies one character of a string, and returns the bytes that it took. */
static int
disguise_character(const char *at, StringInfo out)
{
	int unit = escaped_unit(at);
	pg_wchar code = unit;
	int length = ESCAPE_LENGTH;

	if (IS_HIGHBIT_SET(*at))
	{
		code = utf8_to_unicode((const unsigned char *) at);
		length = pg_utf_mblen((const unsigned char *) at);
	}
	else if (unit < 0)
	{
		length = at[0] == '\\' && at[1] != '\0' && !IS_HIGHBIT_SET(at[1]) ? 2 : 1;
		appendBinaryStringInfo(out, at, length);
		return length;
	}
	else if (is_utf16_surrogate_first(code) && is_utf16_surrogate_second(escaped_unit(at + length)))
	{
		code = surrogate_pair_to_codepoint(code, escaped_unit(at + length));
		length += ESCAPE_LENGTH;
	}
	else if (is_utf16_surrogate_first(code) || is_utf16_surrogate_second(code))
		code = REPLACEMENT_CHARACTER;

	if (code > DISGUISE && code < 0x80)
		appendBinaryStringInfo(out, at, length);
	else
		appendStringInfo(out, "\\u%04x%0*x", DISGUISE, DISGUISE_DIGITS, code);
	return length;
}

static void
refuse_character(const char *text, const char *at)
{
	int line = 1;

	for (const char *before = text; before < at; before++)
		line += *before == '\n';
	ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
			errmsg("JSON text has the character U+%04X outside a string, on line %d",
				   utf8_to_unicode((const unsigned char *) at), line),
			errhint("Use plain quotes and spaces."));
}

static char *
disguise(const char *text, int max_depth)
{
	StringInfoData out;
	bool in_string = false;
	int depth = 0;

	initStringInfo(&out);
	for (const char *at = text; *at != '\0';)
	{
		if (in_string && *at != '"')
		{
			at += disguise_character(at, &out);
			continue;
		}
		if (IS_HIGHBIT_SET(*at))
			refuse_character(text, at);
		in_string ^= *at == '"';
		depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
		if (depth > max_depth)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("JSON text is nested more than %d levels deep", max_depth));
		appendStringInfoCharMacro(&out, *at++);
	}
	return out.data;
}

JsonbValue *
json_text_parse(Bytes text, int max_depth)
{
	JsonbValue *value = palloc(sizeof(JsonbValue));

	text = json_text_without_mark(text);
	if (!pg_verify_mbstr(PG_UTF8, text.data, text.length, true))
		ereport(ERROR, errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE), errmsg("JSON text is not UTF-8"),
				errhint("Save it as UTF-8."));
	Jsonb *json = DatumGetJsonbP(DirectFunctionCall1(
		jsonb_in, CStringGetDatum(disguise(pnstrdup(text.data, text.length), max_depth))));
	if (!JsonbExtractScalar(&json->root, value))
		JsonbToJsonbValue(json, value);
	return value;
}

JsonbValue *
json_text_member(const JsonbValue *object, const char *name)
{
	if (object == nullptr || object->type != jbvBinary || !JsonContainerIsObject(object->val.binary.data))
		return nullptr;
	return getKeyJsonValueFromContainer(object->val.binary.data, name, (int) strlen(name), nullptr);
}

Bytes
json_text_string(const JsonbValue *string)
{
	const char *from = string->val.string.val;
	const char *end = from + string->val.string.len;
	unsigned char *start = palloc(string->val.string.len + 1);
	unsigned char *to = start;

	while (from < end)
	{
		if (*from != DISGUISE)
		{
			*to++ = *from++;
			continue;
		}
		unicode_to_utf8(read_hex(from + 1, DISGUISE_DIGITS), to);
		to += pg_utf_mblen(to);
		from += 1 + DISGUISE_DIGITS;
	}
	*to = '\0';
	return (Bytes){(char *) start, (int) (to - start)};
}

int32
json_text_natural(const JsonbValue *number)
{
	if (number == nullptr || number->type != jbvNumeric)
		return -1;
	double value =
		DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, NumericGetDatum(number->val.numeric)));
	return value >= 0 && value <= PG_INT32_MAX && value == (int32) value ? (int32) value : -1;
}
