/* The syntax of a properties file. Messages name lines and keys, and never a value. */
#ifndef OUTBOX_PROPERTIES_H
#define OUTBOX_PROPERTIES_H

#include "nodes/pg_list.h"

typedef struct Property
{
	int line;
	char *name;
	char *value;
} Property;

/* Returns a list of Property, or raises an error. */
extern List *properties_parse(const char *text, int length);

#endif
