/* Holds events back until their commits are on disk, here and on the synchronous standbys. */
#ifndef OUTBOX_FENCE_H
#define OUTBOX_FENCE_H

#include "access/xlogdefs.h"

extern XLogRecPtr fence_for_all_visible(void);
extern void fence_require(XLogRecPtr place);
extern XLogRecPtr fence_advance(void);
extern bool fence_is_waiting(void);

#endif
