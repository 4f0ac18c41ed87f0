/* What relays and consumers have in common as server processes. */
#ifndef OUTBOX_PROCESS_H
#define OUTBOX_PROCESS_H

#define PROCESS_RELAY "outbox relay"
#define PROCESS_CONSUMER "outbox consumer"

extern const char *process_name(void);
extern bool process_is_consumer(void);
extern void process_connect(Oid database, const char *const (*own_settings)[2], int count);
extern void process_allow_threads(void);

#endif
