/* outbox.claim(). The right to execute it is all the right that it needs. */
#include "compat.h"

#include "tcop/utility.h"

#include "store/claims.h"

#define LONGEST_ARGUMENT 1000

static Bytes
text_argument(FunctionCallInfo fcinfo, int argument, const char *name)
{
	Bytes text;

	if (PG_ARGISNULL(argument))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s must not be NULL", name));
	text = bytes_of_varlena(PG_GETARG_DATUM(argument));
	if (text.length == 0 || text.length > LONGEST_ARGUMENT)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must have 1 to %d bytes", name, LONGEST_ARGUMENT),
				text.length > 0 ? errhint("Pass a hash of a longer one.") : 0);
	return text;
}

PG_FUNCTION_INFO_V1(outbox_claim);

Datum
outbox_claim(PG_FUNCTION_ARGS)
{
	Bytes id = text_argument(fcinfo, 0, "message_id");
	ClaimScope scope = {.handler = text_argument(fcinfo, 1, "handler")};
	Claims *claims;
	bool is_first;

	PreventCommandIfReadOnly("outbox.claim()");
	PreventCommandIfParallelMode("outbox.claim()");
	claims = claims_open(true);
	is_first = claims_take(claims, &scope, id);
	claims_close(claims);
	PG_RETURN_BOOL(is_first);
}
