/* Privileges decide who may call a function at all; the rows of outbox.access decide on which topics. */
#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "backend/access.h"
#include "backend/sql_function.h"
#include "format/topic_name.h"
#include "format/topic_rules.h"
#include "store/catalog.h"
#include "store/sql.h"

static const char *const level_names[] = {"emit", "consume", "monitor", "operate"};
static_assert(lengthof(level_names) == LEVEL_COUNT);

typedef struct Rights
{
	Oid user;
	List *rules[LEVEL_COUNT]; /* of TopicRule */
} Rights;

/* Of every role that the session has been, since SECURITY DEFINER can change that with each call. */
static struct
{
	MemoryContext memory;
	uint64 catalog_version;
	uint64 roles_version;
	HTAB *users;
	const Rights *last;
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
add_pattern(Rights *rights, Level granted, Bytes pattern)
{
	for (int level = 0; level < LEVEL_COUNT; level++)
		if (granted == level || granted == LEVEL_OPERATE)
		{
			TopicRule *rule = palloc(sizeof(TopicRule));

			rule->pattern = pattern;
			rights->rules[level] = lappend(rights->rules[level], rule);
		}
}

static void
read_grant(TupleTableSlot *row, void *rights)
{
	if (!has_privs_of_role(GetUserId(), DatumGetObjectId(row->tts_values[0])))
		return;
	Level level = parse_level(row->tts_values[1]);
	Datum *patterns;
	int count;
	deconstruct_array(DatumGetArrayTypePCopy(row->tts_values[2]), TEXTOID, -1, false, TYPALIGN_INT, &patterns,
					  nullptr, &count);
	for (int i = 0; i < count; i++)
		add_pattern(rights, level, bytes_of_varlena(patterns[i]));
}

static const Rights *
read_rights(const Catalog *catalog)
{
	MemoryContext caller = MemoryContextSwitchTo(cache.memory);
	Rights rights = {GetUserId()};

	if (superuser())
		add_pattern(&rights, LEVEL_OPERATE, bytes_of_string("*"));
	else
		catalog_visit_latest(catalog->access, read_grant, &rights);
	for (int level = 0; level < LEVEL_COUNT; level++)
		topic_rules_arrange(rights.rules[level]);
	MemoryContextSwitchTo(caller);
	return memcpy(hash_search(cache.users, &rights.user, HASH_ENTER, nullptr), &rights, sizeof(rights));
}

static void
forget_all(const Catalog *catalog)
{
	HASHCTL shape = {.keysize = sizeof(Oid), .entrysize = sizeof(Rights)};

	if (cache.memory == nullptr)
	{
		cache.memory = AllocSetContextCreate(CacheMemoryContext, "outbox access", ALLOCSET_SMALL_SIZES);
		CacheRegisterSyscacheCallback(AUTHOID, on_roles_changed, 0);
		CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, on_roles_changed, 0);
		CacheRegisterSyscacheCallback(DATABASEOID, on_roles_changed, 0); /* for pg_database_owner */
	}
	cache.last = nullptr;
	MemoryContextReset(cache.memory);
	shape.hcxt = cache.memory;
	cache.users = hash_create("outbox users", 8, &shape, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	cache.catalog_version = catalog->version;
	cache.roles_version = roles_version;
}

static const List *
cached_rules(Level level)
{
	const Catalog *catalog = catalog_get();
	Oid user = GetUserId();

	if (cache.catalog_version != catalog->version || cache.roles_version != roles_version)
		forget_all(catalog);
	if (cache.last == nullptr || cache.last->user != user)
		cache.last = hash_search(cache.users, &user, HASH_FIND, nullptr);
	if (cache.last == nullptr)
		cache.last = read_rights(catalog);
	return cache.last->rules[level];
}

ArrayType *
access_patterns(Level level)
{
	const List *rules = cached_rules(level);
	Datum *patterns = palloc(sizeof(Datum) * list_length(rules));

	for (int i = 0; i < list_length(rules); i++)
	{
		const TopicRule *rule = list_nth(rules, i);

		patterns[i] = PointerGetDatum(cstring_to_text_with_len(rule->pattern.data, rule->pattern.length));
	}
	return construct_array(patterns, list_length(rules), TEXTOID, -1, false, TYPALIGN_INT);
}

bool
access_allows(Level level, Bytes topic)
{
	return topic_rules_narrowest(cached_rules(level), topic) != nullptr;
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

SQL_FUNCTION(outbox_allowed);

Datum
outbox_allowed(PG_FUNCTION_ARGS)
{
	PG_RETURN_ARRAYTYPE_P(access_patterns(parse_level(PG_GETARG_DATUM(0))));
}

SQL_FUNCTION(outbox_matches);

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

	deconstruct_array(topics, TEXTOID, -1, false, TYPALIGN_INT, &patterns, nullptr, &count);
	if (count == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("topics must not be empty"),
				errhint("Use outbox.revoke_access() to take access away."));
	for (int i = 0; i < count; i++)
		topic_name_check_pattern(bytes_of_varlena(patterns[i]));
}

static const SqlQuery set_grants = {"SELECT outbox._set_grants($1)", {REGROLEOID}};

SQL_FUNCTION(outbox_grant_access);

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

SQL_FUNCTION(outbox_revoke_access);

Datum
outbox_revoke_access(PG_FUNCTION_ARGS)
{
	static const SqlQuery revoke = {"DELETE FROM outbox.access WHERE role = $1", {REGROLEOID}};

	check_grant_arguments(fcinfo);
	sql_value(&revoke, fcinfo->args);
	sql_value(&set_grants, fcinfo->args);
	PG_RETURN_VOID();
}
