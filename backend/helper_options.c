/* Anyone can write a trigger's argument by hand, so every reader checks the type of what it finds. */
#include "compat.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/syscache.h"

#include "backend/argument.h"
#include "backend/helper_options.h"
#include "format/value.h"

Jsonb *
options_parse(const char *text)
{
	Jsonb *options = DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(text)));

	if (!JB_ROOT_IS_OBJECT(options))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the options of an outbox trigger must be a JSON object"));
	return options;
}

char *
options_print(Jsonb *options)
{
	return JsonbToCString(nullptr, &options->root, (int) VARSIZE(options));
}

static Jsonb *
with_json(Jsonb *options, const char *name, const char *json)
{
	Jsonb *added = options_parse(psprintf("{\"%s\": %s}", name, json));

	return DatumGetJsonbP(DirectFunctionCall2(jsonb_concat, JsonbPGetDatum(options), JsonbPGetDatum(added)));
}

Jsonb *
options_with_text(Jsonb *options, const char *name, const char *text)
{
	StringInfo json = makeStringInfo();

	escape_json(json, text);
	return with_json(options, name, json->data);
}

Jsonb *
options_with_list(Jsonb *options, const char *name, List *texts)
{
	StringInfo json = makeStringInfo();
	ListCell *cell;

	foreach(cell, texts)
	{
		appendStringInfoString(json, json->len > 0 ? "," : "");
		escape_json(json, lfirst(cell));
	}
	return with_json(options, name, psprintf("[%s]", json->data));
}

Jsonb *
options_without(Jsonb *options, const char *name)
{
	return DatumGetJsonbP(
		DirectFunctionCall2(jsonb_delete, JsonbPGetDatum(options), CStringGetTextDatum(name)));
}

/* By name, all arguments that are not NULL. The first, which says where to install, must be set. */
Jsonb *
options_of_call(FunctionCallInfo fcinfo)
{
	HeapTuple function = SearchSysCache1(PROCOID, ObjectIdGetDatum(fcinfo->flinfo->fn_oid));
	Jsonb *options = options_parse("{}");
	Oid *types;
	char **names;
	char *modes;

	get_func_arg_info(function, &types, &names, &modes);
	ReleaseSysCache(function);
	argument_required(fcinfo, 0, names[0]);
	for (int i = 1; i < PG_NARGS(); i++)
		if (!PG_ARGISNULL(i))
		{
			Datum json = value_to_json(PG_GETARG_DATUM(i), types[i], nullptr);

			options = with_json(options, names[i], TextDatumGetCString(json));
		}
	return options;
}

static JsonbValue *
find(Jsonb *options, const char *name)
{
	return getKeyJsonValueFromContainer(&options->root, name, (int) strlen(name), nullptr);
}

static void
require(bool is_right, const char *name, const char *kind)
{
	if (!is_right)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s must be %s", name, kind));
}

bool
options_has(Jsonb *options, const char *name)
{
	return find(options, name) != nullptr;
}

char *
options_text(Jsonb *options, const char *name)
{
	JsonbValue *value = find(options, name);

	if (value == nullptr)
		return nullptr;
	require(value->type == jbvString, name, "text");
	return pnstrdup(value->val.string.val, value->val.string.len);
}

char *
options_required_text(Jsonb *options, const char *name)
{
	char *text = options_text(options, name);

	if (text == nullptr)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s must not be NULL", name));
	return text;
}

/* Of C strings. */
List *
options_list(Jsonb *options, const char *name)
{
	JsonbValue *value = find(options, name);
	List *texts = NIL;

	if (value == nullptr)
		return NIL;
	require(value->type == jbvBinary && JsonContainerIsArray(value->val.binary.data), name, "an array");
	for (uint32 i = 0; i < JsonContainerSize(value->val.binary.data); i++)
	{
		JsonbValue *item = getIthJsonbValueFromContainer(value->val.binary.data, i);

		require(item->type == jbvString, name, "a flat array without NULLs");
		texts = lappend(texts, pnstrdup(item->val.string.val, item->val.string.len));
	}
	return texts;
}

bool
options_flag(Jsonb *options, const char *name, bool otherwise)
{
	JsonbValue *value = find(options, name);

	if (value == nullptr)
		return otherwise;
	require(value->type == jbvBool, name, "true or false");
	return value->val.boolean;
}
