/* outbox.claim() and outbox.claim_version(). The right to execute them is all the right that they need. */
#include "compat.h"

#include "tcop/utility.h"

#include "backend/sql_function.h"
#include "store/claims.h"
#include "store/versions.h"

constexpr int LONGEST_ARGUMENT = 1000;

static Datum
argument(FunctionCallInfo fcinfo, int number, const char *name)
{
	if (PG_ARGISNULL(number))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s must not be NULL", name));
	return PG_GETARG_DATUM(number);
}

static Datum
text_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
	struct varlena *text = PG_DETOAST_DATUM_PACKED(argument(fcinfo, number, name));
	Size length = VARSIZE_ANY_EXHDR(text);

	if (length == 0 || length > LONGEST_ARGUMENT)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must have 1 to %d bytes", name, LONGEST_ARGUMENT),
				length > 0 ? errhint("Pass a hash of a longer one.") : 0);
	return PointerGetDatum(text);
}

static void
require_writing(const char *function)
{
	PreventCommandIfReadOnly(function);
	PreventCommandIfParallelMode(function);
}

SQL_FUNCTION(outbox_claim);

Datum
outbox_claim(PG_FUNCTION_ARGS)
{
	Bytes id = bytes_of_varlena(text_argument(fcinfo, 0, "message_id"));
	ClaimScope scope = {.handler = bytes_of_varlena(text_argument(fcinfo, 1, "handler"))};

	require_writing("outbox.claim()");
	Claims *claims = claims_open();
	bool is_first = claims_take(claims, claim_key(&scope, id));
	claims_close(claims);
	PG_RETURN_BOOL(is_first);
}

SQL_FUNCTION(outbox_claim_version);

Datum
outbox_claim_version(PG_FUNCTION_ARGS)
{
	Datum aggregate = text_argument(fcinfo, 0, "aggregate");
	int64 version = DatumGetInt64(argument(fcinfo, 1, "version"));
	Datum handler = text_argument(fcinfo, 2, "handler");

	require_writing("outbox.claim_version()");
	PG_RETURN_BOOL(versions_advance(aggregate, handler, version));
}
