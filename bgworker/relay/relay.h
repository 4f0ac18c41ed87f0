/* The loop that publishes one database's events. docs/design.md describes its parts. */
#ifndef OUTBOX_RELAY_H
#define OUTBOX_RELAY_H

#include "bgworker/process/timer.h"

/* The values of the signals before the relay started; a later one asks it to leave. */
typedef struct Summons
{
	uint64 restart;
	uint64 yield;
} Summons;

typedef struct Departure
{
	bool yielded; /* and so its report stays valid */
	uint64 served;
	Millis revisit_after;
} Departure;

extern Departure relay_run(Summons summons);

#endif
