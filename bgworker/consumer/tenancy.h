/*
 * A consumer process runs the handlers of one role only. PL/pgSQL resolves a function's types once for
 * each process, so one role could otherwise plant its own in a function that another is to call.
 */
#ifndef OUTBOX_TENANCY_H
#define OUTBOX_TENANCY_H

extern void tenancy_begin(void);
extern bool tenancy_admits(Oid role);
extern bool tenancy_is_contested(void);
extern void tenancy_hand_over(void);

#endif
