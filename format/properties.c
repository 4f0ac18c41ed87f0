#include "compat.h"

#include <fnmatch.h>

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"

#include "format/properties.h"

constexpr char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";
constexpr char BLANKS[] = " \t\f";
constexpr char NAME_CHARACTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
constexpr int LONGEST_SHOWN_PATH = 120;

typedef struct Lines
{
	const char *next;
	int number; /* of the line read last */
} Lines;

[[noreturn]] void
properties_refuse(const char *file, int line, const char *advice)
{
	int shown = pg_mbcliplen(file, (int) strlen(file), LONGEST_SHOWN_PATH);

	ereport(ERROR, errcode(ERRCODE_CONFIG_FILE_ERROR),
			errmsg("file \"%.*s\"%s: %s", shown, file, line > 0 ? psprintf(", line %d", line) : "", advice));
}

/* Appends the next line without the blanks at its ends. */
static void
read_line(Lines *lines, StringInfo into)
{
	const char *start = lines->next + strspn(lines->next, BLANKS);
	const char *end = start + strcspn(start, "\r\n");

	lines->next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');
	lines->number++;
	while (end > start && strchr(BLANKS, end[-1]))
		end--;
	appendBinaryStringInfo(into, start, (int) (end - start));
}

static Property *
split(const char *file, char *line, int number)
{
	Property *property = palloc(sizeof(Property));
	size_t name_length = strspn(line, NAME_CHARACTERS);
	char *separator = line + name_length + strspn(line + name_length, BLANKS);

	if (name_length == 0 || *separator != '=')
		properties_refuse(file, number, "write it as name=value, or start it with # if it is a comment");
	property->file = file;
	property->line = number;
	property->name = pnstrdup(line, name_length);
	property->value = pstrdup(separator + 1 + strspn(separator + 1, BLANKS));
	return property;
}

List *
properties_parse(const char *file, const char *text, int length)
{
	Lines lines = {text, 0};
	List *properties = NIL;

	if (!pg_verify_mbstr(PG_UTF8, text, length, true))
		properties_refuse(file, 0, "it is not UTF-8 text; save it as UTF-8");
	if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		lines.next += strlen(BYTE_ORDER_MARK);

	StringInfoData line;
	initStringInfo(&line);
	while (*lines.next != '\0')
	{
		int first = lines.number + 1;

		resetStringInfo(&line);
		read_line(&lines, &line);
		if (line.len == 0 || line.data[0] == '#' || line.data[0] == '!')
			continue;
		while (line.len > 0 && line.data[line.len - 1] == '\\')
		{
			line.len--;
			read_line(&lines, &line);
		}
		properties = lappend(properties, split(file, line.data, first));
	}
	return properties;
}

const Property *
properties_find(const List *properties, const char *name)
{
	for (int i = list_length(properties) - 1; i >= 0; i--)
	{
		const Property *property = list_nth(properties, i);

		if (strcmp(property->name, name) == 0)
			return property;
	}
	return nullptr;
}

bool
properties_is_quoted(const char *value)
{
	return fnmatch("\"*\"", value, 0) == 0 || fnmatch("'*'", value, 0) == 0;
}

bool
properties_is_placeholder(const char *value)
{
	return fnmatch("{{*}}", value, 0) == 0 || fnmatch("${*}", value, 0) == 0 || fnmatch("<*>", value, 0) == 0;
}
