/* Adds the fix to those errors of the server's own that a new user meets before any of our code runs. */
#ifndef OUTBOX_HINTS_H
#define OUTBOX_HINTS_H

extern void hints_hook(void);

#endif
