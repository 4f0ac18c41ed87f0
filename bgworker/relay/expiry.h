/* Deletes claims that are older than outbox.inbox_retention, a few at a time between the relay's other work.
 */
#ifndef OUTBOX_EXPIRY_H
#define OUTBOX_EXPIRY_H

/* False while a pass has more to delete. */
extern bool expiry_tend(void);

#endif
