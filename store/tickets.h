/* Commit tickets: the positions of the log, and how far it is safe to read. */
#ifndef OUTBOX_TICKETS_H
#define OUTBOX_TICKETS_H

#include "access/xlogdefs.h"

extern void tickets_stay_above(int64 position);
[[nodiscard]] extern int64 tickets_draw(int64 count);
extern void tickets_release(XLogRecPtr commit_end);
extern int64 tickets_last(void);
extern int64 tickets_horizon(XLogRecPtr *commits_end);

#endif
