/* Starts the relays and consumers that databases need, and lets them take turns if slots are short. */
#ifndef OUTBOX_LAUNCHER_H
#define OUTBOX_LAUNCHER_H

extern void launcher_register(void);

#endif
