/* Calls a subscriber's function with that role's rights, and keeps it from leaving anything in the session.
 */
#ifndef OUTBOX_HANDLER_H
#define OUTBOX_HANDLER_H

#include "bgworker/consumer/subscription.h"

typedef struct Handler
{
	FmgrInfo function;
	bool takes_array;
	int timeout; /* milliseconds */
	Oid worker;
	int worker_security;
} Handler;

extern void handler_prepare_process(void);

/* Call these inside a subtransaction, whose abort does what handler_leave() would have done. */
extern void handler_enter(Handler *handler, const Subscription *subscription, Oid function);
extern void handler_call(Handler *handler, Datum argument, const Message *message);
extern void handler_leave(Handler *handler);

/* Call it after that subtransaction, with its error or NULL. */
extern void handler_clean_up(ErrorData *error);

#endif
