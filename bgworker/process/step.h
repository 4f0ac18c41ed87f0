/* Runs a piece of a worker's work in a transaction of its own, and survives its errors. */
#ifndef OUTBOX_STEP_H
#define OUTBOX_STEP_H

#include "bgworker/process/timer.h"

typedef struct Step
{
	const char *purpose; /* completes "could not ..." */
	void (*work)(void);	 /* runs under a fresh active snapshot */
	Millis not_before;

} Step;

[[nodiscard]] extern bool step_run(Step *step);
extern bool step_installation_is_gone(void);

#endif
