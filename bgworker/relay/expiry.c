#include "compat.h"

#include "bgworker/process/step.h"
#include "bgworker/relay/expiry.h"
#include "bgworker/relay/housekeeping.h"
#include "store/sql.h"

constexpr int STEP_SPACING_MS = 10;

static void expire(void);

static Step step = {"expire old claims", expire};
static bool sweeping;

static void
expire(void)
{
	sweeping = DatumGetBool(sql_run("SELECT outbox._expire_claims()").value);
}

bool
expiry_tend(void)
{
	static Millis ran_at;

	if (timer_due(ran_at + (sweeping ? STEP_SPACING_MS : housekeeping_interval())))
	{
		if (!step_run(&step))
			sweeping = false;
		timer_tick();
		ran_at = timer_now;
		if (sweeping)
			timer_wake_at(ran_at + STEP_SPACING_MS);
	}
	return !sweeping;
}
