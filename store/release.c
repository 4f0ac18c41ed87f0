#include "compat.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_extension.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "store/release.h"
#include "store/settings.h"

constexpr char LIBRARY_VERSION[] = "1.1";

/* For the install and update scripts, which must also tell a library that has no function to ask. */
void
release_define(void)
{
	static char *version;

	settings_define_internal("outbox.library_version", "Version of the loaded library.", &version,
							 LIBRARY_VERSION);
}

/* NULL without the extension. */
static char *
schema_version(void)
{
	Relation extensions = table_open(ExtensionRelationId, AccessShareLock);
	ScanKeyData name;

	ScanKeyInit(&name, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ, CStringGetDatum("outbox"));
	SysScanDesc scan = systable_beginscan(extensions, ExtensionNameIndexId, true, nullptr, 1, &name);
	HeapTuple row = systable_getnext(scan);
	char *version = nullptr;
	if (HeapTupleIsValid(row))
	{
		bool is_null;

		version = TextDatumGetCString(
			heap_getattr(row, Anum_pg_extension_extversion, RelationGetDescr(extensions), &is_null));
	}
	systable_endscan(scan);
	table_close(extensions, AccessShareLock);
	return version;
}

bool
release_schema_is_outdated(void)
{
	const char *schema = schema_version();
	int order = schema != nullptr ? strverscmp(schema, LIBRARY_VERSION) : 0;

	if (order > 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this database has outbox %s, but the server has loaded the library of %s", schema,
					   LIBRARY_VERSION),
				errhint("Install outbox %s or later, and restart the server.", schema));
	return order < 0;
}
