/* Runs the extension's own SQL. */
#ifndef OUTBOX_SQL_H
#define OUTBOX_SQL_H

#include "executor/spi.h"

constexpr int SQL_MAX_ARGUMENTS = 9;

typedef struct SqlQuery
{
	const char *text;
	Oid types[SQL_MAX_ARGUMENTS]; /* up to the first InvalidOid */
	bool sees_latest;			  /* whatever the caller's isolation level */
} SqlQuery;

/* Called for each row of a result, in a memory context that ends with the query. */
typedef void (*SqlRowHandler)(const Datum *values, const bool *nulls, void *argument);

extern void sql_each(const SqlQuery *query, const NullableDatum *arguments, SqlRowHandler handle,
					 void *argument);
extern List *sql_rows(const SqlQuery *query, const NullableDatum *arguments);
extern NullableDatum sql_value(const SqlQuery *query, const NullableDatum *arguments);
extern NullableDatum sql_run(const char *text);

#define SQL_ARGUMENT(datum) ((NullableDatum) {(datum), false})
constexpr NullableDatum SQL_NULL = {.isnull = true};

#endif
