/*
 * The cache lasts until one of its tables is invalidated. A trigger invalidates outbox.cursors when
 * the rows cached here change, and a lock on that table keeps the extension from being dropped or updated.
 */
#include "compat.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/extension.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "store/catalog.h"
#include "store/release.h"

static Catalog cache;
static bool cache_valid;
static bool rereading;
static Oid locked; /* by this transaction */

static void
invalidate(Datum argument, Oid relation)
{
	bool ours = rereading || relation == InvalidOid || relation == cache.cursors;

	for (int i = 0; i < lengthof(cache.tables); i++)
		ours |= relation == cache.tables[i].table;
	if (ours)
	{
		cache_valid = false;
		rereading = false;
	}
}

static void
forget_lock(XactEvent event, void *argument)
{
	locked = InvalidOid;
}

void
catalog_watch(void)
{
	RegisterXactCallback(forget_lock, nullptr);
	CacheRegisterRelcacheCallback(invalidate, 0);
}

static Oid
find_relation(const char *name)
{
	return get_relname_relid(name, get_namespace_oid("outbox", true));
}

Oid
catalog_relation(const char *name)
{
	Oid relation = find_relation(name);

	if (!OidIsValid(relation))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("relation outbox.%s does not exist", name),
				errhint("Run CREATE EXTENSION outbox in this database."));
	return relation;
}

bool
catalog_is_installed(void)
{
	return cache_valid || OidIsValid(get_extension_oid("outbox", true));
}

/*
 * Visits the rows as of now, whatever the caller's isolation level. A scan with an MVCC snapshot
 * would leave a predicate lock, and a serializable emitter could then fail on our account.
 */
void
catalog_visit_latest(Oid table, RowVisitor visit, void *argument)
{
	Relation relation = table_open(table, AccessShareLock);
	Snapshot latest = RegisterSnapshot(GetCatalogSnapshot(table));
	TableScanDesc scan = table_beginscan_strat(relation, SnapshotAny, 0, nullptr, false, false);
	TupleTableSlot *row = table_slot_create(relation, nullptr);

	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		Buffer buffer = ((BufferHeapTupleTableSlot *) row)->buffer;

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		bool visible = table_tuple_satisfies_snapshot(relation, row, latest);
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
		if (visible)
		{
			slot_getallattrs(row);
			visit(row, argument);
		}
	}
	ExecDropSingleTupleTableSlot(row);
	table_endscan(scan);
	UnregisterSnapshot(latest);
	table_close(relation, AccessShareLock);
}

static void
read_installation(TupleTableSlot *row, void *argument)
{
	cache.origin = DatumGetInt64(row->tts_values[0]) ^ MyDatabaseId;
}

static void
read_cursor(TupleTableSlot *row, void *argument)
{
	cache.restored |= DatumGetInt64(row->tts_values[CURSOR_ADOPTED_BY]) != cache.origin;
	cache.highest_cursor = Max(cache.highest_cursor, DatumGetInt64(row->tts_values[CURSOR_POSITION]));
	if (DatumGetInt64(row->tts_values[CURSOR_ORIGIN]) == cache.origin)
		cache.open_segment =
			(int16) ((uint16) DatumGetInt16(row->tts_values[CURSOR_SEGMENT]) % RING_SEGMENTS);
}

static void
read_columns(void)
{
	Relation log = table_open(catalog_relation("log"), AccessShareLock);

	if (RelationGetNumberOfAttributes(log) != COLUMN_COUNT)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table outbox.log does not have the columns that this library expects"),
				errhint("Only ALTER EXTENSION outbox UPDATE may change the extension's tables."));
	cache.owner = log->rd_rel->relowner;
	if (cache.columns == nullptr || cache.columns->tdtypeid != log->rd_rel->reltype)
	{
		MemoryContext caller = MemoryContextSwitchTo(CacheMemoryContext);

		cache.columns = CreateTupleDescCopy(RelationGetDescr(log));
		MemoryContextSwitchTo(caller);
	}
	table_close(log, AccessShareLock);
}

static void
reread(void)
{
	static const char *const names[] = {"parked", "loose", "log_0", "log_1", "log_2", "log_3"};
	static_assert(lengthof(names) == lengthof(cache.tables));

	rereading = true;
	cache.version++;
	cache.outdated = release_schema_is_outdated();
	cache.cursors = catalog_relation("cursors");
	cache.access = catalog_relation("access");
	for (int i = 0; i < lengthof(names); i++)
	{
		cache.tables[i].table = catalog_relation(names[i]);
		cache.tables[i].by_position = catalog_relation(psprintf("%s_pkey", names[i]));
	}
	read_columns();
	cache.restored = false;
	cache.open_segment = 0;
	cache.highest_cursor = 0;
	catalog_visit_latest(catalog_relation("installation"), read_installation, nullptr);
	catalog_visit_latest(cache.cursors, read_cursor, nullptr);
	cache_valid = rereading;
	rereading = false;
}

/* For the whole transaction, so that no emit and no subtransaction has to take it again. */
static void
lock_cursors(void)
{
	ResourceOwner caller = CurrentResourceOwner;
	Oid cursors = cache.cursors;

	CurrentResourceOwner = TopTransactionResourceOwner;
	LockRelationOid(cursors, AccessShareLock);
	CurrentResourceOwner = caller;
	locked = cursors;
}

/* Takes a lock that keeps the extension as it is until the transaction ends. */
const Catalog *
catalog_get(void)
{
	for (;;)
	{
		if (!cache_valid)
			reread();
		if (locked != cache.cursors)
			lock_cursors();
		if (cache_valid)
			return &cache;
		CHECK_FOR_INTERRUPTS();
	}
}

/* Lets that lock go before a long wait. The transaction must have no event in its buffer. */
void
catalog_unlock(void)
{
	ResourceOwner caller = CurrentResourceOwner;

	Assert(OidIsValid(locked));
	CurrentResourceOwner = TopTransactionResourceOwner;
	UnlockRelationOid(locked, AccessShareLock);
	CurrentResourceOwner = caller;
	locked = InvalidOid;
}
