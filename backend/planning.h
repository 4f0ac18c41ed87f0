/* Keeps the JIT compiler away from queries of our views. */
#ifndef OUTBOX_PLANNING_H
#define OUTBOX_PLANNING_H

extern void planning_hook(void);

#endif
