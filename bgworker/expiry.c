#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/timestamp.h"

#include "bgworker/expiry.h"
#include "bgworker/housekeeping.h"
#include "bgworker/step.h"
#include "store/sql.h"

#define STEP_SPACING_MS 10

static void expire(void);

static Step step = {"expire old claims", expire};
/* A pass goes on from here, and so never wades through its own dead rows. NULL between passes. */
static NullableDatum reached = {.isnull = true};

static void
expire(void)
{
	static const SqlQuery query = {"SELECT outbox._expire_claims($1)", {TIMESTAMPTZOID}};

	reached = sql_value(&query, &reached);
}

bool
expiry_tend(void)
{
	static Millis ran_at;

	if (timer_due(ran_at + (reached.isnull ? housekeeping_interval() : STEP_SPACING_MS)))
	{
		if (!step_run(&step))
			reached = SQL_NULL;
		timer_tick();
		ran_at = timer_now;
		if (!reached.isnull)
			timer_wake_at(ran_at + STEP_SPACING_MS);
	}
	return reached.isnull;
}
