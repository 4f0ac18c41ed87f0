#include "compat.h"

#include <unistd.h>

#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"

#include "bgworker/process.h"

const char *
process_name(void)
{
	return MyBgworkerEntry->bgw_type;
}

bool
process_is_consumer(void)
{
	return strcmp(process_name(), PROCESS_CONSUMER) == 0;
}

/* Whatever the database or the server sets. */
static void
pin(const char *const (*pinned)[2], int count)
{
	for (int i = 0; i < count; i++)
		if (GetConfigOption(pinned[i][0], true, false) != NULL)
			SetConfigOption(pinned[i][0], pinned[i][1], PGC_SUSET, PGC_S_OVERRIDE);
}

void
process_connect(Oid database, const char *const (*own_settings)[2], int count)
{
	const char *const common[][2] = {
		{"search_path", "pg_catalog, pg_temp"},
		{"default_transaction_isolation", "read committed"},
		{"default_transaction_read_only", "off"},
		{"session_replication_role", "origin"},
		{"statement_timeout", "0"},
		{"transaction_timeout", "0"},
		{"jit", "off"},
		{"max_parallel_workers_per_gather", "0"},
		{"application_name", process_name()},
	};

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
	pin(common, lengthof(common));
	pin(own_settings, count);
}

static void
exit_without_handlers(int code, Datum argument)
{
	fflush(NULL);
	_exit(code);
}

/* The exit handlers of OpenSSL and others would free what librdkafka's threads still use. */
void
process_allow_threads(void)
{
	on_proc_exit(exit_without_handlers, 0);
}
