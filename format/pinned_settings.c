#include "compat.h"

#include "utils/bytea.h"
#include "utils/float.h"
#include "utils/fmgroids.h"

#include "format/pinned_settings.h"

static bool
prints_the_same_unpinned(Oid function)
{
	switch (function)
	{
		case F_BOOLOUT:
		case F_INT2OUT:
		case F_INT4OUT:
		case F_INT8OUT:
		case F_NUMERIC_OUT:
		case F_UUID_OUT:
		case F_JSON_OUT:
		case F_JSONB_OUT:
		case F_ENUM_OUT:
		case F_NAMEOUT:
		case F_INET_OUT:
		case F_CIDR_OUT:
		case F_TIME_OUT:
			return true;
		case F_FLOAT4OUT:
		case F_FLOAT8OUT:
			return extra_float_digits > 0;
		case F_BYTEAOUT:
			return bytea_output == BYTEA_OUTPUT_HEX;
		default:
			return false;
	}
}

/* `pinned` is NULL where the session's settings apply. After an error, the abort restores them. */
void
pinned_settings_prepare_call(PinnedSettings *pinned, Oid function)
{
	static const char *const values[][2] = {
		{"timezone", "UTC"},		 {"datestyle", "ISO"},	  {"intervalstyle", "iso_8601"},
		{"extra_float_digits", "1"}, {"bytea_output", "hex"}, {"search_path", "pg_catalog, pg_temp"}};

	if (pinned == nullptr || pinned->level > 0 || prints_the_same_unpinned(function))
		return;
	pinned->level = NewGUCNestLevel();
	for (int i = 0; i < lengthof(values); i++)
		set_config_option(values[i][0], values[i][1], PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
						  false);
}

void
pinned_settings_end(PinnedSettings *pinned)
{
	if (pinned->level > 0)
		AtEOXact_GUC(true, pinned->level);
	pinned->level = 0;
}
