/* Reads committed events from the ring and the loose table into the window. */
#ifndef OUTBOX_INTAKE_H
#define OUTBOX_INTAKE_H

#include "store/event_row.h"

extern void intake_load_cursors(void);
extern void intake_read(uint64 changes_heeded, uint64 restarts_heeded);
[[nodiscard]] extern bool intake_is_own(EventRow row);
extern bool intake_has_backlog(void);
extern bool intake_is_caught_up(void);
extern int64 intake_read_upto(void);
extern int64 intake_last_row(void);
extern void intake_rewind(int64 position);

#endif
