/* The two functions that wait for the relay: outbox.wait() and outbox.check(). */
#include "compat.h"

#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "backend/access.h"
#include "backend/argument.h"
#include "backend/buffer.h"
#include "backend/sql_function.h"
#include "store/backlog.h"
#include "store/release.h"
#include "store/row_scan.h"
#include "store/shared.h"
#include "store/sql.h"

constexpr int LONGEST_PAUSE_MS = 20;
constexpr int CHECK_TIMEOUT_MS = 5000;

static bool
wait_until(bool (*holds)(void *), void *argument, TimestampTz deadline)
{
	for (long pause = 1; !holds(argument); pause = Min(pause + 1, LONGEST_PAUSE_MS))
	{
		long left = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);

		if (left <= 0)
			return false;
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, Min(pause, left),
				  PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	return true;
}

typedef struct Range
{
	int64 first;
	int64 last;
} Range;

/* It keeps no lock: the events may be waiting for ALTER EXTENSION UPDATE, which would wait for that. */
static bool
all_sent(void *positions)
{
	Range *range = positions;
	MemoryContext look = AllocSetContextCreate(CurrentMemoryContext, "outbox wait", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(look);

	/* Before the snapshot, which must show the tables as an update has left them. */
	catalog_get();
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	range->first = backlog_first_unsent(snapshot, range->first - 1, range->last);
	UnregisterSnapshot(snapshot);
	catalog_unlock();
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(look);
	if (range->first > range->last)
		return true;
	if (shared_own_database() != nullptr)
		shared_signal(shared_own_database(), SIGNAL_SAVE);
	return false;
}

static NullableDatum
last_position_in(int segment, Snapshot snapshot, const pg_uuid_t *id)
{
	NullableDatum position = SQL_NULL;
	RowScan scan;

	row_scan_open_range(&scan, segment, snapshot, 0, PG_INT64_MAX);
	while (position.isnull && row_scan_next(&scan, BackwardScanDirection))
	{
		CHECK_FOR_INTERRUPTS();
		if (memcmp(DatumGetUUIDP(row_scan_row(&scan).values[COLUMN_ID]), id, sizeof(pg_uuid_t)) == 0)
			position = SQL_ARGUMENT(Int64GetDatum(scan.position));
	}
	row_scan_close(&scan);
	return position;
}

/* Ids have no index, and callers wait for recent events. So it looks from the newest row backwards. */
static NullableDatum
stored_position_of(const pg_uuid_t *id)
{
	int open = catalog_get()->open_segment;
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	NullableDatum position = SQL_NULL;

	for (int age = 0; age < RING_SEGMENTS && position.isnull; age++)
		position = last_position_in((open + RING_SEGMENTS - age) % RING_SEGMENTS, snapshot, id);
	for (int segment = SEGMENT_PARKED; segment < 0 && position.isnull; segment++)
		position = last_position_in(segment, snapshot, id);
	UnregisterSnapshot(snapshot);
	return position;
}

/* An id can be stored more than once, as after a replay, and then an unsent copy counts. */
static NullableDatum
position_of(NullableDatum id)
{
	static const SqlQuery unsent = {
		"SELECT max(position) FROM outbox._unsent WHERE id = $1", {UUIDOID}, true};
	NullableDatum position = sql_value(&unsent, &id);

	if (position.isnull)
		position = stored_position_of(DatumGetUUIDP(id.value));
	if (position.isnull)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("event %s does not exist", DatumGetCString(DirectFunctionCall1(uuid_out, id.value))),
				errdetail("It is not committed, has expired, or was erased."));
	return position;
}

static void
explain_timeout(void)
{
	static const SqlQuery status = {"SELECT format('The state is %s', state) || coalesce(': ' || last_error, "
									"'') || '.' FROM outbox.status",
									.sees_latest = true};
	bool may_watch = ARR_NDIM(access_patterns(LEVEL_MONITOR)) > 0;
	const NullableDatum *row = may_watch ? linitial(sql_rows(&status, nullptr)) : nullptr;

	ereport(NOTICE, errmsg("events are still unsent at the timeout"),
			may_watch ? errdetail("%s", TextDatumGetCString(row->value)) : 0,
			errhint("%s SELECT * FROM outbox.check() for the cause and its fix.",
					may_watch ? "Run" : "A role with the level 'monitor' can run"));
}

/* Its queries lock tables and views under an owner of their own, so that it can let those locks go. */
static Range
range_to_await(NullableDatum id)
{
	static const SqlQuery newest = {.text = "SELECT coalesce(max(position), 0) FROM outbox.log",
									.sees_latest = true};
	ResourceOwner caller = CurrentResourceOwner;
	ResourceOwner queries = ResourceOwnerCreate(caller, "outbox wait");

	CurrentResourceOwner = queries;
	int64 last = DatumGetInt64(id.isnull ? sql_value(&newest, &SQL_NULL).value : position_of(id).value);
	CurrentResourceOwner = caller;
	ResourceOwnerRelease(queries, RESOURCE_RELEASE_BEFORE_LOCKS, false, false);
	ResourceOwnerRelease(queries, RESOURCE_RELEASE_LOCKS, false, false);
	ResourceOwnerRelease(queries, RESOURCE_RELEASE_AFTER_LOCKS, false, false);
	ResourceOwnerDelete(queries);
	return (Range){.first = id.isnull ? 1 : last, .last = last};
}

SQL_FUNCTION(outbox_wait);

Datum
outbox_wait(PG_FUNCTION_ARGS)
{
	TimestampTz start = GetCurrentTimestamp();

	argument_required(fcinfo, 0, "timeout");
	if (buffer_count() > 0)
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("cannot wait in a transaction that has emitted"),
				errdetail("Its events are published only after it commits."), errhint("COMMIT first."));
	TimestampTz deadline = DatumGetTimestampTz(
		DirectFunctionCall2(timestamptz_pl_interval, TimestampTzGetDatum(start), PG_GETARG_DATUM(0)));

	Range range = range_to_await(fcinfo->args[1]);
	if (wait_until(all_sent, &range, deadline))
		PG_RETURN_BOOL(true);
	/* A caller who allows no time only polls. */
	if (deadline > start && message_level_is_interesting(NOTICE))
		explain_timeout();
	PG_RETURN_BOOL(false);
}

static bool
probe_answered(void *probe)
{
	return pg_atomic_read_u64(&shared_own_database()->probe_answered) >= *(uint64 *) probe;
}

static bool
ask_relay_to_probe(void)
{
	if (shared_own_database() == nullptr || RecoveryInProgress())
		return false;
	uint64 probe = shared_signal(shared_own_database(), SIGNAL_PROBE);
	return wait_until(probe_answered, &probe,
					  TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CHECK_TIMEOUT_MS));
}

static void
return_row(const Datum *values, const bool *nulls, void *argument)
{
	ReturnSetInfo *result = argument;

	tuplestore_putvalues(result->setResult, result->setDesc, (Datum *) values, (bool *) nulls);
}

static void
return_version_row(ReturnSetInfo *result, bool outdated)
{
	Datum values[] = {CStringGetTextDatum("version"), BoolGetDatum(!outdated),
					  CStringGetTextDatum(RELEASE_OUTDATED),
					  CStringGetTextDatum(psprintf("Run %s.", RELEASE_UPDATE))};

	return_row(values, (bool[]){false, false, !outdated, !outdated}, result);
}

SQL_FUNCTION(outbox_check);

Datum
outbox_check(PG_FUNCTION_ARGS)
{
	static const SqlQuery check = {
		"SELECT * FROM outbox._check($1, $2) UNION ALL TABLE outbox._check_settings",
		{BOOLOID, TEXTARRAYOID}};
	bool outdated = catalog_get()->outdated;

	InitMaterializedSRF(fcinfo, 0);
	return_version_row((ReturnSetInfo *) fcinfo->resultinfo, outdated);
	/* An earlier release's checks would find other causes for the stop, and give their fixes. */
	if (outdated)
		return (Datum) 0;
	NullableDatum arguments[] = {SQL_ARGUMENT(BoolGetDatum(ask_relay_to_probe())),
								 SQL_ARGUMENT(PointerGetDatum(access_patterns(LEVEL_MONITOR)))};
	sql_each(&check, arguments, return_row, fcinfo->resultinfo);
	return (Datum) 0;
}
