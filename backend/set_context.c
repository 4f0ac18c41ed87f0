#include "compat.h"

#include "utils/builtins.h"

#include "backend/sql_function.h"
#include "store/context.h"

static const char *
text_or_empty(NullableDatum argument)
{
	return argument.isnull ? "" : TextDatumGetCString(argument.value);
}

SQL_FUNCTION(outbox_set_context);

Datum
outbox_set_context(PG_FUNCTION_ARGS)
{
	const char *traceparent = text_or_empty(fcinfo->args[1]);

	if (traceparent[0] != '\0' && !context_is_traceparent(traceparent))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("traceparent is not a W3C trace context"),
				errhint("For example: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"));
	context_set(text_or_empty(fcinfo->args[0]), traceparent);
	PG_RETURN_VOID();
}
