/* Runs the registry client in a session, as a worker would, so that a test can see its outcome. */
#include "compat.h"

#include "utils/builtins.h"

#include "bgworker/kafka/client_config.h"
#include "bgworker/process/wakeup.h"
#include "bgworker/registry/registry.h"
#include "store/settings.h"

PG_MODULE_MAGIC;

/* (file text, url text, subject text, schema bytea, id integer) -> (outcome, id, schema, problem) */
PG_FUNCTION_INFO_V1(outbox_registry_probe);
Datum
outbox_registry_probe(PG_FUNCTION_ARGS)
{
	static const char *const outcomes[] = {"ok", "refused", "unavailable"};
	static RegistryRequest request;
	char *url = TextDatumGetCString(PG_GETARG_DATUM(1));
	bool nulls[4] = {false};

	if (settings.bootstrap_servers == nullptr)
		wakeup_open();
	settings.bootstrap_servers = "";
	settings.kafka_config_file = TextDatumGetCString(PG_GETARG_DATUM(0));
	client_config_free(client_config_load());

	if (PG_ARGISNULL(4))
		registry_start_id(&request, url, TextDatumGetCString(PG_GETARG_DATUM(2)),
						  bytes_of_varlena(PG_GETARG_DATUM(3)));
	else
		registry_start_schema(&request, url, PG_GETARG_INT32(4));
	do
	{
		wakeup_wait(-1);
		CHECK_FOR_INTERRUPTS();
	} while (!registry_finish(&request));

	Datum values[4];
	values[0] = CStringGetTextDatum(outcomes[request.outcome]);
	values[1] = Int32GetDatum(request.id);
	values[2] = CStringGetTextDatum(request.schema.data ? request.schema.data : "");
	values[3] = CStringGetTextDatum(request.problem);
	TupleDesc columns;
	get_call_result_type(fcinfo, nullptr, &columns);
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(columns), values, nulls));
}
