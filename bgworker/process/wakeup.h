/* Where the relay waits, and the threads that run beside it. Those must never call PostgreSQL. */
#ifndef OUTBOX_WAKEUP_H
#define OUTBOX_WAKEUP_H

extern void wakeup_open(void);
extern int wakeup_descriptor(void);
extern void wakeup_from_thread(void);
extern void wakeup_wait(long timeout);
[[nodiscard]] extern bool wakeup_start_thread(void *(*work)(void *), void *argument);

#endif
