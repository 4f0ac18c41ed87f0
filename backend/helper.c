/*
 * A helper is one ordinary trigger for each operation, created as the caller, with the options as its
 * argument. So pg_dump carries it, even with --schema-only, and restores it after the table's rows.
 */
#include "compat.h"

#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_trigger.h"
#include "nodes/makefuncs.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"

#include "backend/access.h"
#include "backend/condition.h"
#include "backend/helper.h"

typedef struct Operation
{
	const char *name;
	int16 event;
	const char *row; /* to which a condition's bare column names refer */
} Operation;

static const Operation all_operations[] = {{"insert", TRIGGER_TYPE_INSERT, "new"},
										   {"update", TRIGGER_TYPE_UPDATE, "new"},
										   {"delete", TRIGGER_TYPE_DELETE, "old"}};

int16
helper_operation_named(const char *name)
{
	for (int i = 0; i < lengthof(all_operations); i++)
		if (pg_strcasecmp(name, all_operations[i].name) == 0)
			return all_operations[i].event;
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("an operation must be 'insert', 'update' or 'delete'"));
}

void
helper_require_owner(Relation table)
{
	if (!has_privs_of_role(GetUserId(), table->rd_rel->relowner))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(table->rd_rel->relkind),
					   RelationGetRelationName(table));
}

void
helper_require_topics(const Helper *helper, Jsonb *options)
{
	ListCell *cell;

	foreach(cell, helper->topics(options))
		access_require(LEVEL_EMIT, bytes_of_string(lfirst(cell)));
}

/* Only an owner gets as far as the lock that holds writers up. */
Relation
helper_open_table(Oid oid, LOCKMODE lock)
{
	Relation table = try_relation_open(oid, AccessShareLock);

	if (table == nullptr)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("relation with OID %u does not exist", oid));
	if (table->rd_rel->relkind != RELKIND_RELATION && table->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a table", RelationGetRelationName(table)));
	if (RelationGetNamespace(table) == get_namespace_oid("outbox", false))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot publish a table in the extension's own schema"));
	helper_require_owner(table);
	relation_close(table, AccessShareLock);
	return table_open(oid, lock);
}

/* Triggers fire in the order of their names, and an application's own may change the row again. */
static char *
trigger_name(const Helper *helper, const Operation *operation)
{
	return psprintf("_outbox_%s_%s", helper->name, operation->name);
}

static const Trigger *
find_trigger(Relation table, const char *name)
{
	for (int i = 0; table->trigdesc != nullptr && i < table->trigdesc->numtriggers; i++)
		if (strcmp(table->trigdesc->triggers[i].tgname, name) == 0)
			return &table->trigdesc->triggers[i];
	return nullptr;
}

/* Unlike CreateTrigger(), this lets event triggers and auditing see the command. */
static void
run_command(Node *command, const char *source)
{
	PlannedStmt *plan = makeNode(PlannedStmt);

	plan->commandType = CMD_UTILITY;
	plan->utilityStmt = command;
	plan->stmt_location = -1;
	ProcessUtility(plan, source, false, PROCESS_UTILITY_QUERY, nullptr, nullptr, None_Receiver, nullptr);
	CommandCounterIncrement();
}

static void
create_trigger(const Helper *helper, RangeVar *table, const Operation *operation, Jsonb *options)
{
	CreateTrigStmt *command = makeNode(CreateTrigStmt);
	const char *condition = options_text(options, "condition");

	command->replace = true;
	command->trigname = trigger_name(helper, operation);
	command->relation = table;
	command->funcname = list_make2(makeString("outbox"), makeString(psprintf("_%s", helper->name)));
	command->args = list_make1(makeString(options_print(options)));
	command->row = true;
	command->timing = TRIGGER_TYPE_AFTER;
	command->events = operation->event;
	if (condition != nullptr)
		command->whenClause = condition_on_row(condition, operation->row);
	run_command((Node *) command, condition != nullptr ? condition : "");
}

static void
drop_trigger(RangeVar *table, char *name)
{
	DropStmt *command = makeNode(DropStmt);

	command->removeType = OBJECT_TRIGGER;
	command->objects =
		list_make1(list_make3(makeString(table->schemaname), makeString(table->relname), makeString(name)));
	run_command((Node *) command, "");
}

static void
set_triggers(const Helper *helper, Relation table, Jsonb *options, int16 operations)
{
	RangeVar *name = makeRangeVar(get_namespace_name(RelationGetNamespace(table)),
								  pstrdup(RelationGetRelationName(table)), -1);

	for (int i = 0; i < lengthof(all_operations); i++)
	{
		const Operation *operation = &all_operations[i];

		if (operations & operation->event)
			create_trigger(helper, name, operation, options);
		else if (find_trigger(table, trigger_name(helper, operation)) != nullptr)
			drop_trigger(name, trigger_name(helper, operation));
	}
}

/* Replaces the table's earlier helper of this kind. `operations` has the bits of pg_trigger.tgtype. */
void
helper_install(const Helper *helper, Relation table, Jsonb *options, int16 operations)
{
	helper_require_topics(helper, options);
	helper->plan(options, table);
	set_triggers(helper, table, options, operations);
}

Datum
helper_uninstall(const Helper *helper, FunctionCallInfo fcinfo)
{
	Relation table = helper_open_table(PG_GETARG_OID(0), AccessExclusiveLock);
	bool was_installed = helper_installed_options(helper, table) != nullptr;

	set_triggers(helper, table, nullptr, 0);
	table_close(table, NoLock);
	PG_RETURN_BOOL(was_installed);
}

Jsonb *
helper_trigger_options(const Trigger *trigger)
{
	return options_parse(trigger->tgnargs == 1 ? trigger->tgargs[0] : "null");
}

/* NULL if the table has no such helper. */
Jsonb *
helper_installed_options(const Helper *helper, Relation table)
{
	for (int i = 0; i < lengthof(all_operations); i++)
	{
		const Trigger *trigger = find_trigger(table, trigger_name(helper, &all_operations[i]));

		if (trigger != nullptr)
			return helper_trigger_options(trigger);
	}
	return nullptr;
}

TriggerData *
helper_trigger_call(const Helper *helper, FunctionCallInfo fcinfo)
{
	TriggerData *call = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_AFTER(call->tg_event) ||
		!TRIGGER_FIRED_FOR_ROW(call->tg_event))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("outbox._%s() must be fired AFTER, FOR EACH ROW", helper->name),
				errhint("Install it with outbox.%s().", helper->name));
	return call;
}

static Form_pg_attribute
find_column(Relation table, const char *name)
{
	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);

		if (!column->attisdropped && strcmp(NameStr(column->attname), name) == 0)
			return column;
	}
	return nullptr;
}

bool
helper_has_column(Relation table, const char *name)
{
	return find_column(table, name) != nullptr;
}

SourceColumn *
helper_column(Relation table, const char *name)
{
	Form_pg_attribute found = find_column(table, name);
	SourceColumn *column = palloc(sizeof(SourceColumn));

	if (found == nullptr)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("table \"%s\" has no column \"%s\" to publish", RelationGetRelationName(table), name));
	if (found->attgenerated != '\0' && found->attgenerated != ATTRIBUTE_GENERATED_STORED)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot publish virtual generated column \"%s\"", name),
				errdetail("Triggers do not see its value."));
	column->number = found->attnum;
	column->name = name;
	cell_type_init(&column->type, found->atttypid);
	return column;
}

List *
helper_columns(Relation table, List *names)
{
	List *columns = NIL;
	List *numbers = NIL;
	ListCell *cell;

	foreach(cell, names)
	{
		SourceColumn *column = helper_column(table, lfirst(cell));

		if (list_member_int(numbers, column->number))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("column \"%s\" is named more than once", column->name));
		numbers = lappend_int(numbers, column->number);
		columns = lappend(columns, column);
	}
	return columns;
}
