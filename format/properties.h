/* The syntax of a properties file. Messages name lines and keys, and never a value. */
#ifndef OUTBOX_PROPERTIES_H
#define OUTBOX_PROPERTIES_H

#include "nodes/pg_list.h"

typedef struct Property
{
	const char *file;
	int line;
	char *name;
	char *value;
} Property;

/* Returns a list of Property, or raises an error. The text ends with a zero byte after its length. */
extern List *properties_parse(const char *file, const char *text, int length);

/* The last property of that name, which is the one that counts, or NULL. */
extern const Property *properties_find(const List *properties, const char *name);

/* The usual slips in a value that was copied from a vendor's page. */
extern bool properties_is_quoted(const char *value);
extern bool properties_is_placeholder(const char *value);

/* Raises an error whose primary message has the file, the line unless it is 0, and the advice. */
[[noreturn]] extern void properties_refuse(const char *file, int line, const char *advice);

#endif
