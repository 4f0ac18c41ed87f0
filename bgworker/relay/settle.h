/* Stores the outcomes of entries, many in each transaction, and then takes them out of the window. */
#ifndef OUTBOX_SETTLE_H
#define OUTBOX_SETTLE_H

#include "bgworker/relay/window.h"

extern void settle_as_published(Entry *entry);
extern void settle_as_ready(Entry *entry, const ReadyQueue *queue);
extern void settle_as_blocked(Entry *entry);
extern void settle_as_refused(Entry *entry, const char *error, Hold hold);
extern void settle_tend(bool at_once);
extern bool settle_is_idle(void);

#endif
