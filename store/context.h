/* What outbox.set_context(), or the message in hand, has set for the rest of the transaction. */
#ifndef OUTBOX_CONTEXT_H
#define OUTBOX_CONTEXT_H

#include "store/event_row.h"

extern void context_define(void);
extern bool context_is_traceparent(const char *text);
extern void context_set(const char *new_correlation_id, const char *new_traceparent);
extern void context_apply(EventRow row);

#endif
