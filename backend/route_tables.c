#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/tuplestore.h"

#include "backend/route.h"
#include "backend/route_tables.h"
#include "backend/sql_function.h"
#include "store/attempt.h"
#include "store/sql.h"

constexpr char TABLE_VARIABLE[] = "{table}";

typedef struct Candidate
{
	Oid table;
	Jsonb *options;
	Oid author; /* of the rule that chose it, if any */
} Candidate;

static Jsonb *
with_table_as(Jsonb *options, const char *name)
{
	const char *topic = options_required_text(options, "topic");
	StringInfo result = makeStringInfo();

	for (const char *c = topic; *c != '\0'; c++)
	{
		/* ${table} is a column. */
		if (strncmp(c, TABLE_VARIABLE, strlen(TABLE_VARIABLE)) == 0 && (c == topic || c[-1] != '$'))
		{
			appendStringInfoString(result, name);
			c += strlen(TABLE_VARIABLE) - 1;
		}
		else
			appendStringInfoChar(result, *c);
	}
	return options_with_text(options, "topic", result->data);
}

/* It may have been dropped or renamed since it was listed. */
static char *
name_without(Oid table, const char *suffix)
{
	char *name = get_rel_name(table);
	size_t length = name != nullptr ? strlen(name) : 0;

	if (name == nullptr || length < strlen(suffix) || strcmp(name + length - strlen(suffix), suffix) != 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("the table was dropped or renamed meanwhile"));
	return pnstrdup(name, length - strlen(suffix));
}

/* After an error, the abort restores the user. */
static void
require_topics_as(Oid role, Jsonb *options)
{
	Oid caller;
	int security;

	GetUserIdAndSecContext(&caller, &security);
	SetUserIdAndSecContext(role, security | SECURITY_LOCAL_USERID_CHANGE);
	helper_require_topics(&route_helper, options);
	SetUserIdAndSecContext(caller, security);
}

static void
route_candidate(void *argument)
{
	const Candidate *candidate = argument;
	const char *stem = name_without(candidate->table, options_required_text(candidate->options, "suffix"));
	Jsonb *options = options_without(with_table_as(candidate->options, stem), "suffix");

	if (OidIsValid(candidate->author))
		require_topics_as(candidate->author, options);
	route_install(candidate->table, options);
}

static bool
is_wrong_shape(int sqlstate)
{
	return ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION ||
		   sqlstate == ERRCODE_FEATURE_NOT_SUPPORTED;
}

static void
set_rule(FunctionCallInfo fcinfo, Jsonb *options, bool later_tables)
{
	static const SqlQuery set = {"SELECT outbox._set_route_rule($1, $2, $3, $4)",
								 {REGNAMESPACEOID, TEXTOID, JSONBOID, OIDOID}};
	NullableDatum rule = later_tables ? SQL_ARGUMENT(JsonbPGetDatum(options)) : SQL_NULL;

	sql_value(&set, (NullableDatum[]){fcinfo->args[0], fcinfo->args[1], rule,
									  SQL_ARGUMENT(ObjectIdGetDatum(GetUserId()))});
}

static void
check_options(Jsonb *options)
{
	if (options_required_text(options, "suffix")[0] == '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("suffix must not be empty"));
	options_required_text(options, "payload_column");
	if (options_has(options, "envelope"))
		record_envelope_named(options_text(options, "envelope"));
	/* A table's name can be anything, just like a column's value. */
	helper_require_topics(&route_helper, with_table_as(options, "${}"));
}

SQL_FUNCTION(outbox_route_tables);

Datum
outbox_route_tables(PG_FUNCTION_ARGS)
{
	static const SqlQuery matching = {"SELECT tbl FROM outbox._routable WHERE schema = $1 AND "
									  "right(name, length($2)) = $2 ORDER BY name",
									  {REGNAMESPACEOID, TEXTOID},
									  .sees_latest = true};
	Jsonb *given = options_of_call(fcinfo);
	Jsonb *options = options_without(given, "later_tables");
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	check_options(options);
	if (options_has(given, "later_tables"))
		set_rule(fcinfo, options, options_flag(given, "later_tables", false));
	InitMaterializedSRF(fcinfo, 0);
	List *tables = sql_rows(&matching, fcinfo->args);
	ListCell *cell;
	foreach(cell, tables)
	{
		Oid table = DatumGetObjectId(((NullableDatum *) lfirst(cell))->value);
		ErrorData *problem = attempt(route_candidate, &(Candidate){table, options}, is_wrong_shape);
		Datum values[] = {ObjectIdGetDatum(table), BoolGetDatum(problem == nullptr),
						  problem != nullptr ? CStringGetTextDatum(problem->message) : 0};
		bool nulls[] = {false, false, problem == nullptr};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

static void
apply_rule(const Datum *values, const bool *nulls, void *argument)
{
	Candidate candidate = {DatumGetObjectId(values[0]), DatumGetJsonbP(values[1]),
						   DatumGetObjectId(values[2])};
	ErrorData *problem = attempt(route_candidate, &candidate, is_wrong_shape);

	if (problem != nullptr)
		ereport(WARNING, errcode(problem->sqlerrcode),
				errmsg("table \"%s\" is not routed: %s", get_rel_name(candidate.table), problem->message),
				errhint("Once it has the right shape, run outbox.route_tables() again."));
}

/*
 * Runs as the extension's owner, since a table's creator needs no grant. A rule has no condition and takes
 * nothing over, so no user's code runs.
 */
void
route_tables_just_created(void)
{
	static const SqlQuery created = {"SELECT * FROM outbox._rules_for_new_tables", .sees_latest = true};

	sql_each(&created, nullptr, apply_rule, nullptr);
}
