/* The functions behind the views. */
#include "compat.h"

#include "access/htup_details.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "backend/access.h"
#include "backend/buffer.h"
#include "backend/sql_function.h"
#include "format/value.h"
#include "store/avro_schemas.h"
#include "store/backlog.h"
#include "store/catalog.h"
#include "store/release.h"
#include "store/tickets.h"

SQL_FUNCTION(outbox_origin);

Datum
outbox_origin(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(catalog_get()->origin);
}

SQL_FUNCTION(outbox_open_segment);

Datum
outbox_open_segment(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT16(catalog_get()->open_segment);
}

static Jsonb *
avro_as_jsonb(Bytes value, const pg_uuid_t *fingerprint)
{
	StoredSchema *schema = avro_schemas_find(fingerprint);
	const char *problem;

	return schema != nullptr ? avro_decode(avro_schemas_parsed(schema), value, &problem) : nullptr;
}

SQL_FUNCTION(outbox_payload);

Datum
outbox_payload(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		PG_RETURN_NULL();
	Bytes value = bytes_of_varlena(PG_GETARG_DATUM(0));
	Jsonb *payload = PG_ARGISNULL(2) ? value_as_jsonb(value, PG_GETARG_CHAR(1))
									 : avro_as_jsonb(value, PG_GETARG_UUID_P(2));
	if (payload == nullptr)
		PG_RETURN_NULL();
	PG_RETURN_JSONB_P(payload);
}

typedef struct Uncommitted
{
	Tuplestorestate *rows;
	int64 position;
} Uncommitted;

/* A SECURITY DEFINER function may have emitted events that its caller must not read. */
static void
add_allowed_tuples(HeapTupleData *tuples, int count, void *argument)
{
	Uncommitted *result = argument;
	const Catalog *catalog = catalog_get();

	for (int i = 0; i < count; i++)
	{
		bool is_null;
		Datum topic = heap_getattr(&tuples[i], COLUMN_TOPIC + 1, catalog->columns, &is_null);

		event_row_place(&tuples[i], result->position++, catalog->origin, catalog->open_segment);
		if (access_allows(LEVEL_EMIT, bytes_of_varlena(topic)))
			tuplestore_puttuple(result->rows, &tuples[i]);
	}
}

SQL_FUNCTION(outbox_uncommitted);

/* Their positions are provisional, and sort after those of all committed events. */
Datum
outbox_uncommitted(PG_FUNCTION_ARGS)
{
	Uncommitted result = {.position = PG_INT64_MAX - buffer_count()};

	InitMaterializedSRF(fcinfo, 0);
	result.rows = ((ReturnSetInfo *) fcinfo->resultinfo)->setResult;
	buffer_visit(add_allowed_tuples, &result);
	return (Datum) 0;
}

static Datum
make_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls)
{
	TupleDesc columns;

	get_call_result_type(fcinfo, nullptr, &columns);
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(columns), values, nulls));
}

SQL_FUNCTION(outbox_backlog);

Datum
outbox_backlog(PG_FUNCTION_ARGS)
{
	Backlog backlog = backlog_measure(GetActiveSnapshot());
	Datum values[] = {Int64GetDatum(backlog.events), Int64GetDatum(backlog.bytes),
					  TimestampTzGetDatum(backlog.oldest)};
	bool nulls[] = {false, false, backlog.events == 0};

	return make_row(fcinfo, values, nulls);
}

SQL_FUNCTION(outbox_tally);

Datum
outbox_tally(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(backlog_current_tally(GetActiveSnapshot()));
}

static WorkerPost
read_post(WorkerKind kind)
{
	WorkerPost vacant = {.report.state = RELAY_NOT_CONFIGURED};

	if (shared_own_database() != nullptr)
		return shared_post(shared_own_database(), kind);
	strlcpy(vacant.report.config_error,
			shared == nullptr ? "outbox is not in shared_preload_libraries"
							  : "more than " CppAsString2(MAX_DATABASES) " databases have the extension",
			ERROR_TEXT_SIZE);
	return vacant;
}

/* In terms that the views of every release know. No worker is asked, since there may be none to answer. */
static RelayReport
waiting_for_update(void)
{
	RelayReport report = {.state = RELAY_STOPPED};

	snprintf(report.config_error, ERROR_TEXT_SIZE, "%s: run %s", RELEASE_OUTDATED, RELEASE_UPDATE);
	return report;
}

SQL_FUNCTION(outbox_relay);

Datum
outbox_relay(PG_FUNCTION_ARGS)
{
	static const char *const states[] = {
		[RELAY_STOPPED] = "stopped",
		[RELAY_RUNNING] = "running",
		[RELAY_NOT_CONFIGURED] = "not_configured",
		[RELAY_BROKER_UNAVAILABLE] = "broker_unavailable",
		[RELAY_AUTH_FAILED] = "auth_failed",
		[RELAY_FENCED] = "stopped",
	};
	WorkerPost post = read_post(PG_GETARG_BOOL(0) ? WORKER_CONSUMER : WORKER_RELAY);
	RelayReport report = catalog_get()->outdated ? waiting_for_update() : post.report;
	Datum values[] = {CStringGetTextDatum(states[report.state]), Int32GetDatum(post.pid),
					  CStringGetTextDatum(report.last_error),	 CStringGetTextDatum(report.config_error),
					  Int32GetDatum(report.stalled_partitions),	 BoolGetDatum(shared != nullptr)};
	bool nulls[] = {false, post.pid == 0, report.last_error[0] == '\0', report.config_error[0] == '\0',
					false, false};

	return make_row(fcinfo, values, nulls);
}
