/* Empties the window before a pause or an exit, so that the cursor can pass all that was sent. */
#ifndef OUTBOX_EVACUATE_H
#define OUTBOX_EVACUATE_H

extern void evacuate_window(void);

#endif
