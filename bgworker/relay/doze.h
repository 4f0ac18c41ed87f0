/* Waking the relay costs a committing session more than its event does, so it is done only where it helps. */
#ifndef OUTBOX_DOZE_H
#define OUTBOX_DOZE_H

/* Call before reading events. */
extern bool doze_decide(bool reading);
extern void doze_end(void);

#endif
