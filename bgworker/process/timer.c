#include "compat.h"

#include <time.h>

#include "bgworker/process/timer.h"

constexpr int LONGEST_WAIT_MS = 1000;
/* So that 0 lies in the distant past even just after the machine has started. */
constexpr Millis EPOCH_MS = INT64CONST(1) << 40;

Millis timer_now;

static Millis wake_at = NEVER;

void
timer_tick(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	timer_now = EPOCH_MS + (Millis) time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

void
timer_wake_at(Millis time)
{
	wake_at = Min(wake_at, time);
}

/* If not, the relay wakes by then. */
bool
timer_due(Millis time)
{
	if (time > timer_now)
		timer_wake_at(time);
	return time <= timer_now;
}

long
timer_take_timeout(void)
{
	timer_tick();
	Millis timeout = Min(wake_at - timer_now, LONGEST_WAIT_MS);
	wake_at = NEVER;
	return Max(timeout, 0);
}
