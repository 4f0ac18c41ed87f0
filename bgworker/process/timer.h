/* The relay's clock, which never goes back, and the earliest time at which any part wants to run again. */
#ifndef OUTBOX_TIMER_H
#define OUTBOX_TIMER_H

typedef int64 Millis;

constexpr Millis NEVER = PG_INT64_MAX;

/* As of the last timer_tick(). */
extern Millis timer_now;

extern void timer_tick(void);
extern void timer_wake_at(Millis time);
extern bool timer_due(Millis time);
extern long timer_take_timeout(void);

static inline void
timer_run_again(void)
{
	timer_wake_at(timer_now);
}

#endif
