#include "compat.h"

#include "bgworker/process/timer.h"
#include "bgworker/relay/doze.h"
#include "store/shared.h"

constexpr int BUSY_COMMITS_PER_MS = 2;
constexpr int SAMPLE_MS = 50;
constexpr int NAP_MS = 5;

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

/*
 * Returns whether to read now. Under load the relay gathers commits for a few milliseconds, since a
 * request to Kafka for each would take more CPU from the machine than the transaction did.
 */
bool
doze_decide(bool reading)
{
	static Millis looked_at;
	Database *database = shared_own_database();
	bool busy = reading && commits_are_frequent(database);

	set_dozing(database, busy || !reading);
	if (busy && !timer_due(looked_at + NAP_MS))
		return false;
	looked_at = timer_now;
	if (busy)
		timer_wake_at(looked_at + NAP_MS);
	return true;
}

void
doze_end(void)
{
	set_dozing(shared_own_database(), false);
}
