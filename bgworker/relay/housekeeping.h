/* What the relay does besides sending: retention, counting a stuck backlog, and statistics. */
#ifndef OUTBOX_HOUSEKEEPING_H
#define OUTBOX_HOUSEKEEPING_H

#include "bgworker/process/timer.h"

extern Millis housekeeping_interval(void);
extern void housekeeping_turn_ring(void);
extern void housekeeping_count_backlog(bool stuck);
extern void housekeeping_tidy(void);

#endif
