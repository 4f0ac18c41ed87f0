/* Privileges decide who may call a function at all; the rows of outbox.access decide on which topics. */
#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "backend/access.h"
#include "format/topic_name.h"
#include "store/catalog.h"
#include "store/sql.h"

static const char *const level_names[] = {"emit", "consume", "monitor", "operate"};

static struct
{
	MemoryContext memory;
	uint64 catalog_version;
	uint64 roles_version;
	Oid user;
	ArrayType *patterns[LEVEL_COUNT];
} cache;

static uint64 roles_version;

static void
on_roles_changed(Datum argument, int cache_id, uint32 hash)
{
	roles_version++;
}

static Level
parse_level(Datum name)
{
	for (int level = 0; level < LEVEL_COUNT; level++)
		if (bytes_equal(bytes_of_varlena(name), bytes_of_string(level_names[level])))
			return level;
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("level must be 'emit', 'consume', 'monitor' or 'operate'"));
}

static void
add_patterns(Level granted, Datum patterns)
{
	for (int level = 0; level < LEVEL_COUNT; level++)
		if (granted == level || granted == LEVEL_OPERATE)
			cache.patterns[level] =
				DatumGetArrayTypeP(DirectFunctionCall2(array_cat, PointerGetDatum(cache.patterns[level]),
													   PointerGetDatum(DatumGetArrayTypePCopy(patterns))));
}

static void
read_grant(TupleTableSlot *row, void *argument)
{
	if (has_privs_of_role(GetUserId(), DatumGetObjectId(row->tts_values[0])))
		add_patterns(parse_level(row->tts_values[1]), row->tts_values[2]);
}

static void
reread(const Catalog *catalog)
{
	MemoryContext caller;

	if (cache.memory == NULL)
	{
		cache.memory = AllocSetContextCreate(CacheMemoryContext, "outbox access", ALLOCSET_SMALL_SIZES);
		CacheRegisterSyscacheCallback(AUTHOID, on_roles_changed, 0);
		CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, on_roles_changed, 0);
	}
	cache.user = InvalidOid;
	cache.catalog_version = catalog->version;
	cache.roles_version = roles_version;
	MemoryContextReset(cache.memory);
	caller = MemoryContextSwitchTo(cache.memory);
	for (int level = 0; level < LEVEL_COUNT; level++)
		cache.patterns[level] = construct_empty_array(TEXTOID);
	if (superuser())
	{
		Datum everything = CStringGetTextDatum("*");

		add_patterns(LEVEL_OPERATE,
					 PointerGetDatum(construct_array(&everything, 1, TEXTOID, -1, false, TYPALIGN_INT)));
	}
	else
		catalog_visit_latest(catalog->access, read_grant, NULL);
	MemoryContextSwitchTo(caller);
	cache.user = GetUserId();
}

static ArrayType *
cached_patterns(Level level)
{
	const Catalog *catalog = catalog_get();

	if (cache.user != GetUserId() || cache.catalog_version != catalog->version ||
		cache.roles_version != roles_version)
		reread(catalog);
	return cache.patterns[level];
}

ArrayType *
access_patterns(Level level)
{
	return DatumGetArrayTypePCopy(PointerGetDatum(cached_patterns(level)));
}

bool
access_allows(Level level, Bytes topic)
{
	return topic_name_matches(topic, cached_patterns(level));
}

/* `topic` is a checked name or pattern. */
void
access_require(Level level, Bytes topic)
{
	if (!access_allows(level, topic))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for topic \"%.*s\"", topic.length, topic.data),
				errdetail("A grant replaces the topics that the role has at that level, so list those too."),
				errhint("A superuser can run: SELECT outbox.grant_access(%s, '%s', '{%.*s}')",
						quote_literal_cstr(quote_identifier(GetUserNameFromId(GetUserId(), false))),
						level_names[level], topic.length, topic.data));
}

PG_FUNCTION_INFO_V1(outbox_allowed);

Datum
outbox_allowed(PG_FUNCTION_ARGS)
{
	PG_RETURN_ARRAYTYPE_P(access_patterns(parse_level(PG_GETARG_DATUM(0))));
}

PG_FUNCTION_INFO_V1(outbox_matches);

Datum
outbox_matches(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(topic_name_matches(bytes_of_varlena(PG_GETARG_DATUM(0)), PG_GETARG_ARRAYTYPE_P(1)));
}

static void
check_grant_arguments(FunctionCallInfo fcinfo)
{
	if (!superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("only a superuser may change access to the outbox"));
	for (int i = 0; i < PG_NARGS(); i++)
		if (PG_ARGISNULL(i))
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("role, level and topics must not be NULL"));
	GetUserNameFromId(PG_GETARG_OID(0), false);
}

static void
check_patterns(ArrayType *topics)
{
	Datum *patterns;
	int count;

	deconstruct_array(topics, TEXTOID, -1, false, TYPALIGN_INT, &patterns, NULL, &count);
	if (count == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("topics must not be empty"),
				errhint("Use outbox.revoke_access() to take access away."));
	for (int i = 0; i < count; i++)
		topic_name_check_pattern(bytes_of_varlena(patterns[i]));
}

static const SqlQuery set_grants = {"SELECT outbox._set_grants($1)", {REGROLEOID}};

PG_FUNCTION_INFO_V1(outbox_grant_access);

Datum
outbox_grant_access(PG_FUNCTION_ARGS)
{
	static const SqlQuery grant = {"INSERT INTO outbox.access VALUES ($1, $2, ARRAY(SELECT unnest($3))) "
								   "ON CONFLICT (role, level) DO UPDATE SET topics = excluded.topics",
								   {REGROLEOID, TEXTOID, TEXTARRAYOID}};

	check_grant_arguments(fcinfo);
	parse_level(PG_GETARG_DATUM(1));
	check_patterns(PG_GETARG_ARRAYTYPE_P(2));
	sql_value(&grant, fcinfo->args);
	sql_value(&set_grants, fcinfo->args);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(outbox_revoke_access);

Datum
outbox_revoke_access(PG_FUNCTION_ARGS)
{
	static const SqlQuery revoke = {"DELETE FROM outbox.access WHERE role = $1", {REGROLEOID}};

	check_grant_arguments(fcinfo);
	sql_value(&revoke, fcinfo->args);
	sql_value(&set_grants, fcinfo->args);
	PG_RETURN_VOID();
}
