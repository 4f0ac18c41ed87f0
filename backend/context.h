/* What outbox.set_context() has set for the rest of the transaction. */
#ifndef OUTBOX_CONTEXT_H
#define OUTBOX_CONTEXT_H

#include "store/event_row.h"

extern void context_define(void);
extern void context_apply(EventRow row);

#endif
