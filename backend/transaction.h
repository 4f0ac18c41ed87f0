/* What happens when a transaction ends. */
#ifndef OUTBOX_TRANSACTION_H
#define OUTBOX_TRANSACTION_H

#include "store/shared.h"

extern void transaction_watch(void);
extern void transaction_check_open(void);
extern void transaction_signal_at_commit(Signal signal);

#endif
