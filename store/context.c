/*
 * The context lives in two settings that no user can change. The server then makes it follow
 * savepoints and end with the transaction, so nothing leaks between a pooler's clients.
 */
#include "compat.h"

#include "utils/builtins.h"

#include "store/context.h"
#include "store/settings.h"

constexpr char CORRELATION_ID[] = "outbox.correlation_id";
constexpr char TRACEPARENT[] = "outbox.traceparent";

static char *correlation_id;
static char *traceparent;

static void
define(const char *name, char **value)
{
	settings_define_internal(name, "Set by outbox.set_context().", value, "");
}

void
context_define(void)
{
	define(CORRELATION_ID, &correlation_id);
	define(TRACEPARENT, &traceparent);
}

void
context_apply(EventRow row)
{
	if (row.nulls[COLUMN_CORRELATION_ID] && correlation_id[0] != '\0')
		event_row_set(row, COLUMN_CORRELATION_ID, CStringGetTextDatum(correlation_id));
	if (traceparent[0] != '\0')
		event_row_set(row, COLUMN_TRACEPARENT, CStringGetTextDatum(traceparent));
}

static void
set_local(const char *name, const char *value)
{
	if (bytes_to_utf8(bytes_of_string(value)).length > settings.max_event_size)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("context is larger than outbox.max_event_size"));
	set_config_option(name, value, PGC_INTERNAL, PGC_S_SESSION, GUC_ACTION_LOCAL, true, ERROR, false);
}

/* Steps over one field, and the dash that ends it. */
static bool
take_hex_field(const char **text, Size digits, bool may_be_zero)
{
	const char *field = *text;

	if (strspn(field, "0123456789abcdef") != digits || (!may_be_zero && strspn(field, "0") == digits))
		return false;
	*text += digits + (field[digits] == '-');
	return true;
}

/* W3C Trace Context. A later version than 00 may add fields. */
bool
context_is_traceparent(const char *text)
{
	const char *rest = text;
	bool has_fields = take_hex_field(&rest, 2, true) && take_hex_field(&rest, 32, false) &&
					  take_hex_field(&rest, 16, false) && take_hex_field(&rest, 2, true);

	return has_fields && strncmp(text, "ff", 2) != 0 &&
		   (rest[-1] == '-' ? strncmp(text, "00", 2) != 0 : rest[0] == '\0');
}

/* An empty text stands for none. */
void
context_set(const char *new_correlation_id, const char *new_traceparent)
{
	set_local(CORRELATION_ID, new_correlation_id);
	set_local(TRACEPARENT, new_traceparent);
}
