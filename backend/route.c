/* Matches a route's options to a table, and installs it. route_row.c runs for each row. */
#include "compat.h"

#include "access/table.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "backend/condition.h"
#include "backend/existing_rows.h"
#include "backend/route.h"
#include "backend/sql_function.h"
#include "format/topic_name.h"

constexpr char DEBEZIUM_KEY[] = "aggregateid";

/* The columns that are used where the table has them and the option is left out. */
static const struct
{
	const char *option;
	const char *column;
} usual_columns[] = {
	{"id_column", "id"},
	{"key_column", DEBEZIUM_KEY},
	{"key_column", "aggregate_id"},
	{"key_column", "key"},
	{"type_column", "event_type"},
	{"type_column", "type"},
	{"correlation_id_column", "correlation_id"},
};

static List *
topics(Jsonb *options)
{
	char *topic = options_required_text(options, "topic");
	const char *variable = strstr(topic, "${");
	List *patterns = options_list(options, "allowed_topics");

	if (variable == nullptr)
		topic_name_check(bytes_of_string(topic));
	if (!options_has(options, "allowed_topics"))
		patterns =
			list_make1(variable == nullptr ? topic : psprintf("%.*s*", (int) (variable - topic), topic));
	if (patterns == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("allowed_topics must not be empty"));
	ListCell *cell;
	foreach(cell, patterns)
		topic_name_check_pattern(bytes_of_string(lfirst(cell)));
	return patterns;
}

static void
add_topic_text(RoutePlan *plan, const char *start, Size length)
{
	topic_name_check_characters((Bytes){start, (int) length});
	plan->topic_texts = lappend(plan->topic_texts, pnstrdup(start, length));
}

static void
plan_topic(RoutePlan *plan, const char *rest, Relation table)
{
	const char *variable;

	while ((variable = strstr(rest, "${")) != nullptr)
	{
		const char *name = variable + strlen("${");
		const char *end = strchr(name, '}');

		if (end == nullptr)
			ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("topic has a \"${\" without its \"}\""));
		add_topic_text(plan, rest, variable - rest);
		plan->topic_columns = lappend(plan->topic_columns, helper_column(table, pnstrdup(name, end - name)));
		rest = end + 1;
	}
	add_topic_text(plan, rest, strlen(rest));
}

/* Each is "column", "column:name", or as Debezium writes it, "column:header" or "column:header:name". */
static void
plan_headers(RoutePlan *plan, List *entries, Relation table)
{
	ListCell *cell;

	foreach(cell, entries)
	{
		char *column = lfirst(cell);
		char *colon = helper_has_column(table, column) ? nullptr : strchr(column, ':');
		char *name = column;

		if (colon != nullptr)
		{
			*colon = '\0';
			if (strncmp(colon + 1, "header:", strlen("header:")) == 0)
				name = colon + 1 + strlen("header:");
			else if (strcmp(colon + 1, "header") != 0)
				name = colon + 1;
		}
		plan->header_columns = lappend(plan->header_columns, helper_column(table, column));
		plan->header_names = lappend(plan->header_names, name);
	}
}

static SourceColumn *
optional_column(Jsonb *options, const char *option, Relation table)
{
	const char *name = options_text(options, option);

	return name == nullptr || name[0] == '\0' ? nullptr : helper_column(table, name);
}

static SourceColumn *
number_column(Jsonb *options, const char *option, Relation table)
{
	SourceColumn *column = optional_column(options, option, table);
	Oid type = column != nullptr ? column->type.base_type : INT4OID;

	if (type != INT2OID && type != INT4OID && type != INT8OID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("%s must be of an integer type, but \"%s\" is of type %s", option, column->name,
					   format_type_be(type)));
	return column;
}

/* The trigger deletes a row directly, which would get past foreign keys and triggers. */
static void
require_plain_deletes(Relation table)
{
	if (table->trigdesc != nullptr &&
		(table->trigdesc->trig_delete_before_row || table->trigdesc->trig_delete_after_row))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot route \"%s\" without keeping its rows", RelationGetRelationName(table)),
				errdetail("A foreign key refers to it, or it has a DELETE trigger."));
}

static void *
make_plan(Jsonb *options, Relation table)
{
	RoutePlan *plan = palloc0(sizeof(RoutePlan));
	const char *envelope = options_text(options, "envelope");

	plan->payload = helper_column(table, options_required_text(options, "payload_column"));
	plan_topic(plan, options_required_text(options, "topic"), table);
	plan->allowed_topics = topics(options);
	plan->id = optional_column(options, "id_column", table);
	plan->key = optional_column(options, "key_column", table);
	plan->type = optional_column(options, "type_column", table);
	plan->correlation_id = optional_column(options, "correlation_id_column", table);
	plan->partition = number_column(options, "partition_column", table);
	plan->schema_id = number_column(options, "schema_id_column", table);
	plan_headers(plan, options_list(options, "header_columns"), table);
	plan->envelope = envelope != nullptr ? record_envelope_named(envelope) : ENVELOPE_UNSET;
	plan->is_debezium = plan->key != nullptr && strcmp(plan->key->name, DEBEZIUM_KEY) == 0;
	plan->tombstones = options_flag(options, "tombstones", false);
	plan->keep_rows = options_flag(options, "keep_rows", true);
	if (!plan->keep_rows)
		require_plain_deletes(table);
	return plan;
}

const Helper route_helper = {"route", make_plan, topics};

/* Fixed now, so that a column added later changes nothing. */
static Jsonb *
with_usual_columns(Jsonb *options, Relation table)
{
	for (int i = 0; i < lengthof(usual_columns); i++)
		if (!options_has(options, usual_columns[i].option) &&
			helper_has_column(table, usual_columns[i].column))
			options = options_with_text(options, usual_columns[i].option, usual_columns[i].column);
	return options;
}

/* Rows of one transaction share their now(), and then their places in the table are the best guess. */
static char *
take_over_clauses(Relation table, Jsonb *options)
{
	List *order = options_list(options, "take_over_order");

	if (helper_installed_options(&route_helper, table) != nullptr)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("table \"%s\" is already routed", RelationGetRelationName(table)),
				errdetail("A take-over would send its rows a second time."));
	if (order == NIL && !helper_has_column(table, "created_at"))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("take_over needs take_over_order, as table \"%s\" has no column \"created_at\"",
					   RelationGetRelationName(table)));
	return psprintf(
		"%s ORDER BY %s, ctid", condition_enclosed(options_text(options, "take_over")),
		existing_rows_column_list(helper_columns(table, order != NIL ? order : list_make1("created_at"))));
}

/* Returns the number of rows taken over. The lock keeps later rows out until these have committed. */
int64
route_install(Oid oid, Jsonb *options)
{
	Relation table = helper_open_table(oid, ShareRowExclusiveLock);
	RowQuery unsent = {table, .reports_progress = true};
	int64 taken = 0;

	if (options_has(options, "take_over"))
		unsent.clauses = take_over_clauses(table, options);
	options = options_without(options_without(options, "take_over"), "take_over_order");
	options = with_usual_columns(options, table);
	helper_install(&route_helper, table, options, TRIGGER_TYPE_INSERT);
	if (unsent.clauses != nullptr)
		taken = existing_rows_visit(&unsent, route_row, make_plan(options, table));
	table_close(table, NoLock);
	return taken;
}

SQL_FUNCTION(outbox_route);

Datum
outbox_route(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(route_install(PG_GETARG_OID(0), options_of_call(fcinfo)));
}

SQL_FUNCTION(outbox_unroute);

Datum
outbox_unroute(PG_FUNCTION_ARGS)
{
	return helper_uninstall(&route_helper, fcinfo);
}
