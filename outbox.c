/* Starts the module. docs/design.md is the map of the rest. */
#include "compat.h"

#include "backend/database_commands.h"
#include "backend/hints.h"
#include "backend/planning.h"
#include "backend/transaction.h"
#include "bgworker/process/launcher.h"
#include "store/catalog.h"
#include "store/context.h"
#include "store/release.h"
#include "store/settings.h"
#include "store/shared.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	settings_define();
	context_define();
	release_define();
	MarkGUCPrefixReserved("outbox");
	catalog_watch();
	transaction_watch();

	if (!process_shared_preload_libraries_in_progress)
		return;

	compat_request_shmem(shared_request);
	shared_hook_startup();
	database_commands_hook();
	hints_hook();
	planning_hook();
	/* pg_upgrade runs both clusters, and neither may publish meanwhile. */
	if (!IsBinaryUpgrade)
		launcher_register();
}
