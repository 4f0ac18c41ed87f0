/*
 * Both halves of the protocol that lets the relay read the log with a plain cursor.
 *
 * A committing session advertises a floor, draws its tickets, writes its rows, becomes visible,
 * and withdraws the floor. The relay reads the counter, then the floors, then takes a snapshot.
 * Every ticket up to the counter it read was drawn behind a floor. Either the relay sees that floor
 * and stops below it, or the floor is gone and the snapshot shows how the transaction ended.
 *
 * The counter is no sequence, because nextval() would change the caller's lastval(). It follows
 * the clock, so that it needs no WAL and starts ahead of everything stored.
 */
#include "compat.h"

#include "utils/timestamp.h"

#include "store/shared.h"
#include "store/tickets.h"

constexpr int TICKETS_PER_MICROSECOND = 256;

static bool floor_advertised;

/* Without preloading no relay runs, and store/log_writer.c lets one session draw at a time. */
static pg_atomic_uint64 *
counter(void)
{
	static pg_atomic_uint64 private_counter;

	return shared != nullptr ? &shared->last_ticket : &private_counter;
}

/* The clock can go back, so whoever finds a stored position reports it here. */
void
tickets_stay_above(int64 position)
{
	shared_raise(counter(), Max(position, 0));
}

int64
tickets_last(void)
{
	return (int64) pg_atomic_read_u64(counter());
}

/* Returns the first of `count` consecutive tickets. */
int64
tickets_draw(int64 count)
{
	tickets_stay_above(GetCurrentTimestamp() * TICKETS_PER_MICROSECOND);
	if (shared != nullptr)
	{
		floor_advertised = true;
		pg_atomic_write_u64(&shared_own_session()->floor, tickets_last() + 1);
	}
	/* A full barrier: whoever sees these tickets drawn also sees the floor. */
	return (int64) pg_atomic_fetch_add_u64(counter(), count) + 1;
}

/* Call once the transaction's end is visible. `commit_end` is invalid unless it committed. */
void
tickets_release(XLogRecPtr commit_end)
{
	if (!floor_advertised)
		return;
	floor_advertised = false;
	shared_raise(&shared->last_commit_end, commit_end);
	pg_memory_barrier();
	pg_atomic_write_u64(&shared_own_session()->floor, 0);
}

/*
 * A snapshot taken after this call shows every row of this database's log up to the result.
 * The commit records of those rows end by `commits_end`, if they are from this run of the server.
 */
int64
tickets_horizon(XLogRecPtr *commits_end)
{
	int64 horizon = tickets_last();

	pg_memory_barrier();
	uint32 sessions = pg_atomic_read_u32(&shared->sessions_used);
	for (uint32 i = 0; i < sessions; i++)
	{
		Session *session = &shared->sessions[i].session;
		int64 floor = (int64) pg_atomic_read_u64(&session->floor);

		pg_read_barrier();
		if (floor != 0 && pg_atomic_read_u32(&session->database) == MyDatabaseId)
			horizon = Min(horizon, floor - 1);
	}
	pg_memory_barrier();
	*commits_end = pg_atomic_read_u64(&shared->last_commit_end);
	return horizon;
}
