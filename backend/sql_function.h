/*
 * Exports a function to SQL, under two names.
 *
 * The schema of release 1.0 uses the plain one. Later schemas use the long one, because the library of 1.0
 * checks no version: it can only be stopped by a name that it lacks, which the server's error then quotes.
 * The suffix need never change, since every later library checks the version in store/release.c.
 */
#ifndef OUTBOX_SQL_FUNCTION_H
#define OUTBOX_SQL_FUNCTION_H

#include "fmgr.h"

#define SQL_FUNCTION(name)                                                                                   \
	PG_FUNCTION_INFO_V1(name);                                                                               \
	PG_FUNCTION_INFO_V1(name##_needs_library_1_1);                                                           \
	Datum name##_needs_library_1_1(PG_FUNCTION_ARGS)                                                         \
	{                                                                                                        \
		return name(fcinfo);                                                                                 \
	}                                                                                                        \
	static_assert(true, "takes the semicolon")

#endif
