/* The functions on subscriptions. Each passes the caller to its twin in SQL, which runs as the owner. */
#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "backend/access.h"
#include "backend/argument.h"
#include "backend/sql_function.h"
#include "backend/transaction.h"
#include "format/topic_name.h"
#include "store/sql.h"

static NullableDatum
caller(void)
{
	return SQL_ARGUMENT(ObjectIdGetDatum(GetUserId()));
}

static void
require_first(FunctionCallInfo fcinfo, int count, const char *names)
{
	for (int i = 0; i < count; i++)
		argument_required(fcinfo, i, names);
}

static void
require_topics(ArrayType *topics)
{
	Datum *names;
	int count;

	deconstruct_array(topics, TEXTOID, -1, false, TYPALIGN_INT, &names, nullptr, &count);
	if (count == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("topics must not be empty"));
	for (int i = 0; i < count; i++)
	{
		topic_name_check(bytes_of_varlena(names[i]));
		access_require(LEVEL_CONSUME, bytes_of_varlena(names[i]));
	}
}

SQL_FUNCTION(outbox_subscribe);

Datum
outbox_subscribe(PG_FUNCTION_ARGS)
{
	static const SqlQuery subscribe = {
		"SELECT outbox._subscribe($1, $2, $3, $4, $5, $6, $7, $8, $9)",
		{TEXTOID, TEXTARRAYOID, REGPROCOID, INTERVALOID, INT4OID, BOOLOID, BOOLOID, OIDOID, TEXTOID}};
	const NullableDatum *given = fcinfo->args;
	Datum search_path = CStringGetTextDatum(GetConfigOption("search_path", false, false));

	require_first(fcinfo, 3, "name, topics and handler");
	require_topics(PG_GETARG_ARRAYTYPE_P(1));
	return sql_value(&subscribe, (NullableDatum[]){given[0], given[1], given[2], given[3], given[4], given[5],
												   given[6], caller(), SQL_ARGUMENT(search_path)})
		.value;
}

/* Its first argument names the subscription, which is there for its owner and for operators of its topics. */
static Datum
manage(FunctionCallInfo fcinfo, const SqlQuery *query)
{
	static const SqlQuery require = {"SELECT outbox._require_subscription($1, $2, $3)",
									 {TEXTOID, OIDOID, TEXTARRAYOID}};
	Datum operable = PointerGetDatum(access_patterns(LEVEL_OPERATE));

	require_first(fcinfo, 1, "the subscription's name");
	sql_value(&require, (NullableDatum[]){fcinfo->args[0], caller(), SQL_ARGUMENT(operable)});
	transaction_signal_at_commit(SIGNAL_CHANGE);
	return sql_value(query, fcinfo->args).value;
}

SQL_FUNCTION(outbox_unsubscribe);

Datum
outbox_unsubscribe(PG_FUNCTION_ARGS)
{
	return manage(fcinfo, &(SqlQuery){"SELECT outbox._unsubscribe($1)", {TEXTOID}});
}

SQL_FUNCTION(outbox_seek);

Datum
outbox_seek(PG_FUNCTION_ARGS)
{
	require_first(fcinfo, 3, "subscription, topic and partition");
	return manage(fcinfo,
				  &(SqlQuery){"SELECT outbox._seek($1, $2, $3, $4)", {TEXTOID, TEXTOID, INT4OID, INT8OID}});
}

SQL_FUNCTION(outbox_inbox_retry);

Datum
outbox_inbox_retry(PG_FUNCTION_ARGS)
{
	return manage(fcinfo, &(SqlQuery){"SELECT outbox._mark_held($1, $2, 'retrying')", {TEXTOID, TEXTOID}});
}

SQL_FUNCTION(outbox_inbox_discard);

Datum
outbox_inbox_discard(PG_FUNCTION_ARGS)
{
	require_first(fcinfo, 2, "subscription and id");
	return manage(fcinfo, &(SqlQuery){"SELECT outbox._mark_held($1, $2, 'discarded')", {TEXTOID, TEXTOID}});
}
