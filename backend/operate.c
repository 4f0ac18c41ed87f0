/* The operator's functions. Each checks arguments and rights, and leaves the work to its twin in SQL. */
#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "backend/access.h"
#include "backend/argument.h"
#include "backend/buffer.h"
#include "backend/emit.h"
#include "backend/sql_function.h"
#include "backend/transaction.h"
#include "format/avro.h"
#include "format/topic_name.h"
#include "store/sql.h"

static NullableDatum
operable_patterns(void)
{
	return SQL_ARGUMENT(PointerGetDatum(access_patterns(LEVEL_OPERATE)));
}

static void
require_topic(FunctionCallInfo fcinfo, int argument)
{
	access_require(LEVEL_OPERATE, emit_topic_argument(fcinfo, argument));
}

static Datum
change(const SqlQuery *query, const NullableDatum *arguments)
{
	transaction_signal_at_commit(SIGNAL_CHANGE);
	return sql_value(query, arguments).value;
}

static Datum
change_all_topics(const char *statements)
{
	access_require(LEVEL_OPERATE, bytes_of_string("*"));
	transaction_signal_at_commit(SIGNAL_CHANGE);
	sql_run(statements);
	PG_RETURN_VOID();
}

SQL_FUNCTION(outbox_retry);

Datum
outbox_retry(PG_FUNCTION_ARGS)
{
	static const SqlQuery retry = {"SELECT outbox._retry($1, $2, $3, $4, $5)",
								   {TEXTARRAYOID, UUIDOID, BYTEAOID, CHAROID, TEXTOID}};
	NullableDatum arguments[] = {operable_patterns(), argument_required(fcinfo, 0, "id"), SQL_NULL, SQL_NULL,
								 fcinfo->args[2]};

	if (!PG_ARGISNULL(1))
	{
		/* Encoded as the caller: a cast to json can run the caller's own code. */
		EncodedValue value = emit_encode_argument(fcinfo, 1);

		arguments[2] = SQL_ARGUMENT(value.bytes);
		arguments[3] = SQL_ARGUMENT(CharGetDatum(value_true_format(value)));
	}
	if (!PG_ARGISNULL(2))
		require_topic(fcinfo, 2);
	return change(&retry, arguments);
}

SQL_FUNCTION(outbox_retry_all);

Datum
outbox_retry_all(PG_FUNCTION_ARGS)
{
	static const SqlQuery retry_all = {"SELECT outbox._retry_all($1, $2, NULL)", {TEXTARRAYOID, TEXTOID}};

	if (!PG_ARGISNULL(0))
		require_topic(fcinfo, 0);
	return change(&retry_all, (NullableDatum[]){operable_patterns(), fcinfo->args[0]});
}

SQL_FUNCTION(outbox_discard);

Datum
outbox_discard(PG_FUNCTION_ARGS)
{
	static const SqlQuery discard = {"SELECT outbox._discard($1, $2, $3)", {TEXTARRAYOID, UUIDOID, TEXTOID}};

	return change(&discard, (NullableDatum[]){operable_patterns(), argument_required(fcinfo, 0, "id"),
											  fcinfo->args[1]});
}

SQL_FUNCTION(outbox_discard_all);

Datum
outbox_discard_all(PG_FUNCTION_ARGS)
{
	static const SqlQuery discard_all = {"SELECT outbox._discard_all($1, $2)", {TEXTOID, BOOLOID}};

	require_topic(fcinfo, 0);
	return change(&discard_all, fcinfo->args);
}

SQL_FUNCTION(outbox_erase);

Datum
outbox_erase(PG_FUNCTION_ARGS)
{
	static const SqlQuery erase = {"SELECT outbox._erase($1, $2)", {TEXTOID, TEXTOID}};

	require_topic(fcinfo, 0);
	argument_required(fcinfo, 1, "key");
	return change(&erase, fcinfo->args);
}

SQL_FUNCTION(outbox_replay);

Datum
outbox_replay(PG_FUNCTION_ARGS)
{
	static const SqlQuery replay = {"SELECT outbox._replay($1, $2, $3, $4)",
									{TEXTOID, TIMESTAMPTZOID, TIMESTAMPTZOID, TEXTOID}};

	require_topic(fcinfo, 0);
	argument_required(fcinfo, 1, "since");
	argument_required(fcinfo, 2, "until");
	return sql_value(&replay, fcinfo->args).value;
}

SQL_FUNCTION(outbox_configure_topic);

Datum
outbox_configure_topic(PG_FUNCTION_ARGS)
{
	static const SqlQuery configure = {"SELECT outbox._configure_topic($1, $2, $3, $4, $5)",
									   {TEXTOID, TEXTOID, TEXTOID, INT4OID, TEXTOID}};
	Bytes pattern = bytes_of_varlena(argument_required(fcinfo, 0, "topic").value);

	topic_name_check_pattern(pattern);
	access_require(LEVEL_OPERATE, pattern);
	if (!PG_ARGISNULL(1))
		record_envelope_named(TextDatumGetCString(PG_GETARG_DATUM(1)));
	if (!PG_ARGISNULL(4))
		avro_schema_parse(bytes_to_utf8(bytes_of_varlena(PG_GETARG_DATUM(4))), CurrentMemoryContext);
	return sql_value(&configure, fcinfo->args).value;
}

SQL_FUNCTION(outbox_reset);

Datum
outbox_reset(PG_FUNCTION_ARGS)
{
	if (buffer_count() > 0)
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("cannot reset the outbox in a transaction that has emitted"),
				errhint("COMMIT or ROLLBACK first."));
	return change_all_topics("SELECT outbox._reset()");
}

SQL_FUNCTION(outbox_pause);

Datum
outbox_pause(PG_FUNCTION_ARGS)
{
	return change_all_topics("INSERT INTO outbox.pauses SELECT clock_timestamp() "
							 "WHERE NOT EXISTS (SELECT FROM outbox.pauses) ON CONFLICT DO NOTHING");
}

SQL_FUNCTION(outbox_resume);

Datum
outbox_resume(PG_FUNCTION_ARGS)
{
	return change_all_topics(
		"DELETE FROM outbox.pauses; SELECT outbox._adopt() "
		"WHERE EXISTS (SELECT FROM outbox.cursors WHERE adopted_by <> outbox._origin())");
}
