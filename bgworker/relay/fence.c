#include "compat.h"

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "replication/syncrep.h"
#include "replication/walsender_private.h"
#include "storage/lwlock.h"

#include "bgworker/process/timer.h"
#include "bgworker/relay/fence.h"

constexpr int LONGEST_POLL_MS = 50;

static XLogRecPtr required;
static XLogRecPtr confirmed;
static Millis confirmed_at;

/* The end of all WAL so far, which covers every commit that a snapshot taken earlier shows. */
XLogRecPtr
fence_for_all_visible(void)
{
	XLogRecPtr next = GetXLogInsertRecPtr();

	/* At the top of a page that lies past the header, which no flush reaches until a record follows. */
	if (XLogSegmentOffset(next, wal_segment_size) == SizeOfXLogLongPHD)
		return next - SizeOfXLogLongPHD;
	if (next % XLOG_BLCKSZ == SizeOfXLogShortPHD)
		return next - SizeOfXLogShortPHD;
	return next;
}

void
fence_require(XLogRecPtr place)
{
	if (!fence_is_waiting())
		confirmed_at = timer_now;
	required = Max(required, place);
}

/* Polled, because SyncRepWaitForLSN() has no timeout. */
static XLogRecPtr
confirmed_by_standbys(void)
{
	if (max_wal_senders == 0 || SyncRepStandbyNames == nullptr || SyncRepStandbyNames[0] == '\0')
		return PG_UINT64_MAX;
	LWLockAcquire(SyncRepLock, LW_SHARED);
	XLogRecPtr place = WalSndCtl->lsn[SYNC_REP_WAIT_FLUSH];
	LWLockRelease(SyncRepLock);
	return place;
}

/* Returns the place up to which commits are safe to publish. */
XLogRecPtr
fence_advance(void)
{
	if (!fence_is_waiting())
		return confirmed;
	XLogFlush(required);
	XLogRecPtr reached = confirmed_by_standbys();
	if (reached > confirmed)
	{
		confirmed = Min(reached, required);
		confirmed_at = timer_now;
	}
	if (fence_is_waiting())
		timer_wake_at(timer_now + Min(1 + (timer_now - confirmed_at) / 4, LONGEST_POLL_MS));
	return confirmed;
}

bool
fence_is_waiting(void)
{
	return required > confirmed;
}
