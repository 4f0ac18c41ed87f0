/* The functions are not STRICT, which would silently skip a call with a NULL. */
#ifndef OUTBOX_ARGUMENT_H
#define OUTBOX_ARGUMENT_H

#include "fmgr.h"

static inline NullableDatum
argument_required(FunctionCallInfo fcinfo, int argument, const char *name)
{
	if (PG_ARGISNULL(argument))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s must not be NULL", name));
	return fcinfo->args[argument];
}

#endif
