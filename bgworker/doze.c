#include "compat.h"

#include "bgworker/doze.h"
#include "bgworker/timer.h"
#include "store/shared.h"

#define BUSY_COMMITS_PER_MS 8
#define SAMPLE_MS 5

static bool
commits_are_frequent(Database *database)
{
	static Millis sampled_at;
	static uint64 sampled;
	static bool frequent;
	uint64 commits = shared_read(database, SIGNAL_COMMIT);

	if (timer_now >= sampled_at + SAMPLE_MS)
	{
		frequent = (int64) (commits - sampled) / (timer_now - sampled_at) >= BUSY_COMMITS_PER_MS;
		sampled = commits;
		sampled_at = timer_now;
	}
	return frequent;
}

/* The exchange is a barrier: a commit that saw the relay dozing has counted by the time that it reads. */
static void
set_dozing(Database *database, bool dozing)
{
	if (pg_atomic_read_u32(&database->dozing) != dozing)
		pg_atomic_exchange_u32(&database->dozing, dozing);
}

/* Under load the relay looks every millisecond instead. */
void
doze_decide(bool reading)
{
	Database *database = shared_own_database();
	bool busy = reading && commits_are_frequent(database);

	set_dozing(database, busy || !reading);
	if (busy)
		timer_wake_at(timer_now + 1);
}

void
doze_end(void)
{
	set_dozing(shared_own_database(), false);
}
