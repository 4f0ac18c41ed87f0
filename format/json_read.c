/*
 * The server's parser copies each string three times, once a byte at a time. Here strings stay where they are
 * until the jsonb is written. Whatever could raise an error is declined, so the server alone judges it.
 */
#include "compat.h"

#include "utils/builtins.h"

#include "format/json_read.h"

constexpr int DEEPEST = 64;
constexpr int LONGEST_NUMBER = 100;
constexpr int MOST_EXPONENT_DIGITS = 3;
constexpr int MOST_INT64_DIGITS = 18;
/* Keeps an array of single digits within what the server allocates at once, and within jsonb. */
constexpr int LONGEST_TEXT = 8 * 1024 * 1024;
#define EACH_BYTE(byte) (UINT64CONST(0x0101010101010101) * (byte))

typedef struct Reader
{
	const char *next;
	const char *end;
	int depth;
	char *unescaped; /* room for all the strings that are left */
} Reader;

static bool read_value(Reader *reader, JsonbValue *value);

/* 0 at the end. */
static inline char
peek(const Reader *reader)
{
	return (char) (reader->next < reader->end ? *reader->next : '\0');
}

static inline bool
take(Reader *reader, char wanted)
{
	if (peek(reader) != wanted)
		return false;
	reader->next++;
	return true;
}

static inline void
skip_space(Reader *reader)
{
	while (take(reader, ' ') || take(reader, '\n') || take(reader, '\r') || take(reader, '\t'))
		;
}

static inline bool
take_token(Reader *reader, char wanted)
{
	skip_space(reader);
	return take(reader, wanted);
}

static bool
take_word(Reader *reader, const char *word)
{
	while (*word != '\0' && take(reader, *word))
		word++;
	return *word == '\0';
}

static int
take_digits(Reader *reader)
{
	const char *start = reader->next;

	while (peek(reader) >= '0' && peek(reader) <= '9')
		reader->next++;
	return (int) (reader->next - start);
}

static inline bool
has_byte_below(uint64 word, uint8 bound)
{
	return ((word - EACH_BYTE(bound)) & ~word & EACH_BYTE(0x80)) != 0;
}

/* Up to a quote, a backslash or a control character. */
static inline Bytes
take_plain_text(Reader *reader)
{
	const char *start = reader->next;
	const char *next = start;
	uint64 word;

	for (; reader->end - next >= sizeof(word); next += sizeof(word))
	{
		memcpy(&word, next, sizeof(word));
		if (has_byte_below(word, ' ') || has_byte_below(word ^ EACH_BYTE('"'), 1) ||
			has_byte_below(word ^ EACH_BYTE('\\'), 1))
			break;
	}
	while (next < reader->end && (uint8) *next >= ' ' && *next != '"' && *next != '\\')
		next++;
	reader->next = next;
	return (Bytes){start, (int) (next - start)};
}

/* 0 unless there are four hex digits. */
static pg_wchar
take_code_unit(Reader *reader)
{
	char digits[5] = {};

	for (int i = 0; i < 4; i++)
	{
		if (!isxdigit((uint8) peek(reader)))
			return 0;
		digits[i] = *reader->next++;
	}
	return (pg_wchar) strtoul(digits, nullptr, 16);
}

/* Writes its character, which is shorter than it, and returns the length of that or 0. */
static int
take_escape(Reader *reader, char *character)
{
	static const char escapes[] = "\"\\/bfnrt";
	const char *escape = peek(reader) != '\0' ? strchr(escapes, peek(reader)) : nullptr;

	if (escape != nullptr)
	{
		reader->next++;
		*character = "\"\\/\b\f\n\r\t"[escape - escapes];
		return 1;
	}
	pg_wchar code = take(reader, 'u') ? take_code_unit(reader) : 0;
	if (code == 0 || is_utf16_surrogate_second(code))
		return 0;
	if (is_utf16_surrogate_first(code))
	{
		pg_wchar second = take_word(reader, "\\u") ? take_code_unit(reader) : 0;

		if (!is_utf16_surrogate_second(second))
			return 0;
		code = surrogate_pair_to_codepoint(code, second);
	}
	return pg_utf_mblen(unicode_to_utf8(code, (unsigned char *) character));
}

/* Goes on from the first backslash of a string, whose start is `plain`. None if an escape is bad. */
static Bytes
unescape(Reader *reader, Bytes plain)
{
	if (reader->unescaped == nullptr)
		reader->unescaped = palloc(reader->end - plain.data);
	char *start = reader->unescaped;
	for (;;)
	{
		memcpy(reader->unescaped, plain.data, plain.length);
		reader->unescaped += plain.length;
		if (!take(reader, '\\'))
			return (Bytes){start, (int) (reader->unescaped - start)};
		int length = take_escape(reader, reader->unescaped);
		if (length == 0)
			return NO_BYTES;
		reader->unescaped += length;
		plain = take_plain_text(reader);
	}
}

/* After its first quote. */
static bool
read_string(Reader *reader, JsonbValue *value)
{
	Bytes text = take_plain_text(reader);

	if (peek(reader) == '\\')
		text = unescape(reader, text);
	*value = (JsonbValue){.type = jbvString, .val.string = {.len = text.length, .val = (char *) text.data}};
	return text.data != nullptr && take(reader, '"');
}

static bool
skip_fraction_and_exponent(Reader *reader)
{
	if (take(reader, '.') && take_digits(reader) == 0)
		return false;
	if (!take(reader, 'e') && !take(reader, 'E'))
		return true;
	if (!take(reader, '+'))
		take(reader, '-');
	int digits = take_digits(reader);
	return digits > 0 && digits <= MOST_EXPONENT_DIGITS;
}

static bool
read_number(Reader *reader, JsonbValue *value)
{
	const char *start = reader->next;
	bool is_negative = take(reader, '-');
	int digits = take(reader, '0') ? 1 : take_digits(reader);
	const char *end_of_whole = reader->next;

	if (digits == 0 || !skip_fraction_and_exponent(reader) || reader->next - start > LONGEST_NUMBER)
		return false;
	value->type = jbvNumeric;
	if (reader->next == end_of_whole && digits <= MOST_INT64_DIGITS)
	{
		int64 whole = 0;

		for (const char *digit = start + is_negative; digit < end_of_whole; digit++)
			whole = whole * 10 + (*digit - '0');
		value->val.numeric = int64_to_numeric(is_negative ? -whole : whole);
		return true;
	}
	char text[LONGEST_NUMBER + 1];
	memcpy(text, start, reader->next - start);
	text[reader->next - start] = '\0';
	value->val.numeric = DatumGetNumeric(DirectFunctionCall3(
		numeric_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
	return true;
}

/* For one more item. The room doubles at each power of two. */
static inline void *
with_room(void *items, int count, Size item_size)
{
	const int least = 8;

	if (count == 0)
		return palloc(least * item_size);
	return count >= least && (count & (count - 1)) == 0 ? repalloc(items, 2 * item_size * count) : items;
}

/* NOLINTBEGIN(misc-no-recursion): DEEPEST bounds it. */
static bool
read_array(Reader *reader, JsonbValue *value)
{
	JsonbValue *items = nullptr;
	int count = 0;

	while (!take_token(reader, ']'))
	{
		items = with_room(items, count, sizeof(JsonbValue));
		if ((count > 0 && !take(reader, ',')) || !read_value(reader, &items[count]))
			return false;
		count++;
	}
	*value = (JsonbValue){.type = jbvArray, .val.array = {.nElems = count, .elems = items}};
	return true;
}

static inline int
compare_keys(const JsonbPair *a, const JsonbPair *b)
{
	int length = a->key.val.string.len;

	if (length != b->key.val.string.len)
		return length - b->key.val.string.len;
	return memcmp(a->key.val.string.val, b->key.val.string.val, length);
}

static inline int
compare_pairs(const JsonbPair *a, const JsonbPair *b)
{
	int order = compare_keys(a, b);

	return order != 0 ? order : (int) b->order - (int) a->order;
}

#define ST_SORT sort_pairs
#define ST_ELEMENT_TYPE JsonbPair
#define ST_COMPARE(a, b) compare_pairs(a, b)
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

JsonbValue
json_read_object(JsonbPair *pairs, int count)
{
	int kept = Min(count, 1);

	if (count > 1)
		sort_pairs(pairs, count);
	for (int i = 1; i < count; i++)
		if (compare_keys(&pairs[kept - 1], &pairs[i]) != 0)
			pairs[kept++] = pairs[i];
	return (JsonbValue){.type = jbvObject, .val.object = {.nPairs = kept, .pairs = pairs}};
}

static bool
read_object(Reader *reader, JsonbValue *value)
{
	JsonbPair *pairs = nullptr;
	int count = 0;

	while (!take_token(reader, '}'))
	{
		pairs = with_room(pairs, count, sizeof(JsonbPair));
		pairs[count].order = count;
		if ((count > 0 && !take(reader, ',')) || !take_token(reader, '"') ||
			!read_string(reader, &pairs[count].key) || !take_token(reader, ':') ||
			!read_value(reader, &pairs[count].value))
			return false;
		count++;
	}
	*value = json_read_object(pairs, count);
	return true;
}

static bool
read_container(Reader *reader, JsonbValue *value)
{
	bool is_array = *reader->next++ == '[';
	bool is_read =
		++reader->depth <= DEEPEST && (is_array ? read_array(reader, value) : read_object(reader, value));

	reader->depth--;
	return is_read;
}

static bool
read_value(Reader *reader, JsonbValue *value)
{
	skip_space(reader);
	switch (peek(reader))
	{
		case '"':
			reader->next++;
			return read_string(reader, value);
		case '[':
		case '{':
			return read_container(reader, value);
		case 't':
		case 'f':
			*value = (JsonbValue){.type = jbvBool, .val.boolean = peek(reader) == 't'};
			return take_word(reader, value->val.boolean ? "true" : "false");
		case 'n':
			value->type = jbvNull;
			return take_word(reader, "null");
		default:
			return read_number(reader, value);
	}
}
/* NOLINTEND(misc-no-recursion) */

Jsonb *
json_read(Bytes text)
{
	Reader reader = {text.data, text.data + text.length};
	JsonbValue value;

	if (GetDatabaseEncoding() != PG_UTF8 || text.length > LONGEST_TEXT || !read_value(&reader, &value))
		return nullptr;
	skip_space(&reader);
	return reader.next == reader.end ? JsonbValueToJsonb(&value) : nullptr;
}
