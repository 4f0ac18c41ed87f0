/* NOLINTBEGIN(misc-no-recursion): jsonb nests, and the stack's depth is checked */
#include "compat.h"

#include "utils/builtins.h"

#include "format/json_print.h"

#define EACH_BYTE(value) (UINT64CONST(0x0101010101010101) * (value))

/* The short form of a stored numeric, which pg_upgrade keeps from changing: a header, then groups. */
constexpr int NUMERIC_FORM_BITS = 0xC000;
constexpr int NUMERIC_SHORT_FORM = 0x8000;
constexpr int NUMERIC_NEGATIVE = 0x2000;
#define NUMERIC_SCALE(header) (((header) >> 7) & 0x3F)
#define NUMERIC_WEIGHT(header) ((0x3F & (header)) - (0x40 & (header)))
constexpr int GROUP_DIGITS = 4;
constexpr int LONGEST_SHORT_NUMERIC = 2 + GROUP_DIGITS * (64 + 16);

static inline bool
needs_escape(unsigned char c)
{
	return c < ' ' || c == '"' || c == '\\';
}

/* Subtracting turns an ASCII byte's high bit on only if it, or a byte before it, is too small. */
static inline bool
any_needs_escape(uint64 word)
{
	uint64 control = word - EACH_BYTE(' ');
	uint64 quote = (word ^ EACH_BYTE('"')) - EACH_BYTE(1);
	uint64 backslash = (word ^ EACH_BYTE('\\')) - EACH_BYTE(1);

	return ((control | quote | backslash) & ~word & EACH_BYTE(0x80)) != 0;
}

/* Copies up to the first byte that needs an escape, and returns how many that were. */
static inline int
copy_plain(char *to, const char *from, int length)
{
	int done = 0;
	uint64 word;

	for (; length - done >= (int) sizeof(word); done += sizeof(word))
	{
		memcpy(&word, from + done, sizeof(word));
		if (any_needs_escape(word))
			break;
		memcpy(to + done, &word, sizeof(word));
	}
	for (; done < length && !needs_escape(from[done]); done++)
		to[done] = from[done];
	return done;
}

static void
print_escape(StringInfo out, unsigned char c)
{
	static const char letters[] = {['\b'] = 'b', ['\f'] = 'f', ['\n'] = 'n', ['\r'] = 'r',
								   ['\t'] = 't', ['"'] = '"',  ['\\'] = '\\'};

	if (letters[c] != '\0')
		json_print_raw(out, (char[]){'\\', letters[c]}, 2);
	else
		appendStringInfo(out, "\\u%04x", c);
}

void
json_print_string(StringInfo out, Bytes text)
{
	json_print_literal(out, "\"");
	for (;;)
	{
		if (text.length >= out->maxlen - out->len)
			enlargeStringInfo(out, text.length);
		int plain = copy_plain(out->data + out->len, text.data, text.length);
		out->len += plain;
		if (plain == text.length)
			break;
		print_escape(out, text.data[plain]);
		text = (Bytes){text.data + plain + 1, text.length - plain - 1};
	}
	json_print_literal(out, "\"");
}

/* NaN and the infinities become strings. */
void
json_print_number(StringInfo out, const char *printed)
{
	Bytes text = bytes_of_string(printed);

	if (isdigit((unsigned char) printed[text.length - 1]))
		json_print_raw(out, text.data, text.length);
	else
		json_print_string(out, text);
}

/* Zeros at either end are not stored. */
static inline unsigned
group_at(Bytes groups, int index)
{
	uint16 group = 0;

	if (index >= 0 && index < groups.length / (int) sizeof(group))
		memcpy(&group, groups.data + index * sizeof(group), sizeof(group));
	return group;
}

static inline char *
print_group(char *to, unsigned group)
{
	for (int i = GROUP_DIGITS - 1; i >= 0; i--, group /= 10)
		to[i] = (char) ('0' + group % 10);
	return to + GROUP_DIGITS;
}

static int
print_short_numeric(char *start, int header, Bytes groups)
{
	int weight = NUMERIC_WEIGHT(header);
	int scale = NUMERIC_SCALE(header);
	char *to = start;

	if (header & NUMERIC_NEGATIVE)
		*to++ = '-';
	to += pg_ultoa_n(weight >= 0 ? group_at(groups, 0) : 0, to);
	for (int i = 1; i <= weight; i++)
		to = print_group(to, group_at(groups, i));
	if (scale == 0)
		return (int) (to - start);
	*to++ = '.';
	for (int done = 0; done < scale; done += GROUP_DIGITS)
		print_group(to + done, group_at(groups, weight + 1 + done / GROUP_DIGITS));
	return (int) (to + scale - start);
}

void
json_print_numeric(StringInfo out, Datum numeric)
{
	Bytes stored = bytes_of_varlena(numeric);
	Bytes groups = {stored.data + sizeof(uint16), stored.length - (int) sizeof(uint16)};
	uint16 header;

	memcpy(&header, stored.data, sizeof(header));
	if ((header & NUMERIC_FORM_BITS) != NUMERIC_SHORT_FORM)
	{
		json_print_number(out, DatumGetCString(DirectFunctionCall1(numeric_out, numeric)));
		return;
	}
	if (LONGEST_SHORT_NUMERIC >= out->maxlen - out->len)
		enlargeStringInfo(out, LONGEST_SHORT_NUMERIC);
	out->len += print_short_numeric(out->data + out->len, header, groups);
}

static void print_container(StringInfo out, const JsonbContainer *container);

/* Prints the child that starts at `offset`, and returns where the next one starts. */
static inline uint32
print_child(StringInfo out, JEntry child, const char *data, uint32 offset)
{
	uint32 end = offset;

	JBE_ADVANCE_OFFSET(end, child);
	if (JBE_ISSTRING(child))
		json_print_string(out, (Bytes){data + offset, (int) (end - offset)});
	else if (JBE_ISNUMERIC(child))
		json_print_numeric(out, PointerGetDatum(data + INTALIGN(offset)));
	else if (JBE_ISCONTAINER(child))
		print_container(out, (const JsonbContainer *) (data + INTALIGN(offset)));
	else if (JBE_ISBOOL_TRUE(child))
		json_print_literal(out, "true");
	else if (JBE_ISBOOL_FALSE(child))
		json_print_literal(out, "false");
	else
		json_print_literal(out, "null");
	return end;
}

/* All of an object's keys are stored before its values. */
static void
print_members(StringInfo out, const JsonbContainer *container)
{
	uint32 count = JsonContainerSize(container);
	uint32 keys = JsonContainerIsObject(container) ? count : 0;
	const char *data = (const char *) &container->children[keys + count];
	uint32 key_offset = 0;
	uint32 offset = keys > 0 ? getJsonbOffset(container, (int) keys) : 0;

	for (uint32 i = 0; i < count; i++)
	{
		if (i > 0)
			json_print_literal(out, ", ");
		if (keys > 0)
		{
			key_offset = print_child(out, container->children[i], data, key_offset);
			json_print_literal(out, ": ");
		}
		offset = print_child(out, container->children[keys + i], data, offset);
	}
}

static void
print_container(StringInfo out, const JsonbContainer *container)
{
	const char *brackets = JsonContainerIsObject(container) ? "{}" : "[]";

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	json_print_raw(out, &brackets[0], 1);
	print_members(out, container);
	json_print_raw(out, &brackets[1], 1);
}

void
json_print_jsonb(StringInfo out, const Jsonb *json)
{
	if (JB_ROOT_IS_SCALAR(json))
		print_members(out, &json->root);
	else
		print_container(out, &json->root);
}
/* NOLINTEND(misc-no-recursion) */
