#include "compat.h"

#include <signal.h>

#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "pgstat.h"
#include "tcop/utility.h"

#include "backend/database_commands.h"
#include "store/shared.h"

constexpr int EVICTION_POLL_MS = 10;
constexpr int EVICTION_TIMEOUT_MS = LONGEST_FAREWELL_MS + 2000;

static ProcessUtility_hook_type next_hook;

/* What to do when the transaction ends. */
static bool list_changed;
static bool restart_all;
static Oid restart_database;
static Database *committing_prepared;

/* A consumer may be inside a handler, where only a signal reaches it. It loses nothing by that. */
static bool
workers_have_left(Database *database)
{
	int consumer = shared_post(database, WORKER_CONSUMER).pid;

	if (consumer != 0)
		kill(consumer, SIGTERM);
	return consumer == 0 && shared_post(database, WORKER_RELAY).pid == 0;
}

/* The server refuses these commands while any process is connected to the database. */
static void
evict_workers(const char *name)
{
	Oid oid = get_database_oid(name, true);

	list_changed = true;
	if (!OidIsValid(oid) || oid == MyDatabaseId || !object_ownercheck(DatabaseRelationId, oid, GetUserId()))
		return;

	/* A starting worker registers and then looks for this, so one of us sees the other. */
	pg_atomic_exchange_u32(&shared_own_session()->evicts, oid);
	Database *database = shared_find(oid);
	if (database == nullptr)
		return;
	shared_signal(database, SIGNAL_RESTART);
	for (int waited = 0; waited < EVICTION_TIMEOUT_MS && !workers_have_left(database);
		 waited += EVICTION_POLL_MS)
	{
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, EVICTION_POLL_MS,
				  PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

static DefElem *
find_option(List *options, const char *name)
{
	ListCell *cell;

	foreach(cell, options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0 &&
			lfirst_node(DefElem, cell)->arg != nullptr)
			return lfirst_node(DefElem, cell);
	return nullptr;
}

static void
before_create_database(const CreatedbStmt *statement)
{
	DefElem *template = find_option(statement->options, "template");

	list_changed = true;
	if (template != nullptr)
		evict_workers(defGetString(template));
}

static void
before_alter_database(const AlterDatabaseStmt *statement)
{
	list_changed = true;
	if (find_option(statement->options, "tablespace") != nullptr)
		evict_workers(statement->dbname);
}

static void
before(Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_CreatedbStmt:
			before_create_database((CreatedbStmt *) statement);
			break;
		case T_AlterDatabaseStmt:
			before_alter_database((AlterDatabaseStmt *) statement);
			break;
		case T_DropdbStmt:
			evict_workers(((DropdbStmt *) statement)->dbname);
			break;
		case T_RenameStmt:
			if (((RenameStmt *) statement)->renameType == OBJECT_DATABASE)
				evict_workers(((RenameStmt *) statement)->subname);
			break;
		default:
			break;
	}
}

/* Its rows surface behind the cursor, and its locks go, before any callback of ours runs. */
static void
before_commit_prepared(void)
{
	if (committing_prepared != nullptr)
		return;
	committing_prepared = shared_find(MyDatabaseId);
	if (committing_prepared != nullptr)
		shared_signal(committing_prepared, SIGNAL_PREPARED_BEGUN);
}

/* A process reads per-database settings only as it connects. */
static void
after_database_set(const AlterDatabaseSetStmt *statement)
{
	const char *setting = statement->setstmt->name;
	Oid oid = get_database_oid(statement->dbname, true);

	if (setting != nullptr && pg_strncasecmp(setting, "outbox.", strlen("outbox.")) != 0)
		return;
	restart_all |= OidIsValid(restart_database) && restart_database != oid;
	restart_database = oid;
}

static void
process_utility(PlannedStmt *plan, const char *text, bool read_only_tree, ProcessUtilityContext context,
				ParamListInfo parameters, QueryEnvironment *environment, DestReceiver *destination,
				QueryCompletion *completion)
{
	Node *statement = plan->utilityStmt;

	/* Other statements can end transactions, and with them the memory of their own parse tree. */
	bool sets_database = IsA(statement, AlterDatabaseSetStmt);
	bool commits_prepared = IsA(statement, TransactionStmt) &&
							((TransactionStmt *) statement)->kind == TRANS_STMT_COMMIT_PREPARED;

	before(statement);
	if (commits_prepared)
		before_commit_prepared();
	next_hook(plan, text, read_only_tree, context, parameters, environment, destination, completion);
	if (sets_database)
		after_database_set((AlterDatabaseSetStmt *) statement);
}

void
database_commands_hook(void)
{
	next_hook = ProcessUtility_hook != nullptr ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
}

static void
restart_relays(void)
{
	for (int i = 0; i < MAX_DATABASES; i++)
	{
		Database *database = &shared->databases[i];

		if (OidIsValid(database->oid) && (restart_all || database->oid == restart_database))
			shared_signal(database, SIGNAL_RESTART);
	}
	restart_all = false;
	restart_database = InvalidOid;
}

/* Runs at the end of every transaction. After an abort its steps are needless but harmless. */
void
database_commands_finish(void)
{
	if (committing_prepared != nullptr)
	{
		shared_signal(committing_prepared, SIGNAL_PREPARED_ENDED);
		shared_signal(committing_prepared, SIGNAL_COMMIT);
		committing_prepared = nullptr;
	}
	if (OidIsValid(restart_database))
		restart_relays();
	if (list_changed)
	{
		list_changed = false;
		pg_atomic_write_u32(&shared_own_session()->evicts, InvalidOid);
		pg_atomic_fetch_add_u32(&shared->database_list_version, 1);
		shared_wake_launcher();
	}
}
