/* This runs while an error is reported, so it reads no catalog and knows our objects only by name. */
#include "compat.h"

#include "tcop/tcopprot.h"

#include "backend/hints.h"

constexpr char QUALIFIER[] = "outbox.";
constexpr char NAME_CHARACTERS[] = "abcdefghijklmnopqrstuvwxyz_";

static emit_log_hook_type next_hook;

/* In whatever language the server speaks. `format` has one %s. */
static bool
says(const ErrorData *error, const char *format, const char *name)
{
	if (strcmp(error->message_id, format) != 0)
		return false;
	char expected[256];
	snprintf(expected, sizeof(expected), dgettext(error->domain, format), name);
	return strcmp(error->message, expected) == 0;
}

/* The message names a function or a view without its schema, which only the statement shows. */
static bool
denies_our_object(const ErrorData *error)
{
	const char *at = debug_query_string;

	while (at != nullptr && (at = strstr(at, QUALIFIER)) != nullptr)
	{
		at += strlen(QUALIFIER);
		char name[NAMEDATALEN];
		snprintf(name, sizeof(name), "%.*s", (int) strspn(at, NAME_CHARACTERS), at);
		if (says(error, "permission denied for function %s", name) ||
			says(error, "permission denied for procedure %s", name) ||
			says(error, "permission denied for view %s", name))
			return true;
	}
	return false;
}

static const char *
hint_for(const ErrorData *error)
{
	if (error->sqlerrcode == ERRCODE_UNDEFINED_SCHEMA &&
		says(error, "schema \"%s\" does not exist", "outbox"))
		return "Run CREATE EXTENSION outbox in this database. Each database needs its own.";
	if (error->sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE &&
		(says(error, "permission denied for schema %s", "outbox") || denies_our_object(error)))
		return "A superuser can run outbox.grant_access(role, level) with the level 'emit' to publish, "
			   "'consume' to receive, 'monitor' to watch or 'operate' for everything.";
	return nullptr;
}

static void
add_hint(ErrorData *error)
{
	if (error->elevel == ERROR && error->hint == nullptr && error->message_id != nullptr &&
		error->message != nullptr)
	{
		const char *hint = hint_for(error);

		if (hint != nullptr)
			error->hint = MemoryContextStrdup(error->assoc_context, hint);
	}
	if (next_hook != nullptr)
		next_hook(error);
}

void
hints_hook(void)
{
	next_hook = emit_log_hook;
	emit_log_hook = add_hint;
}
