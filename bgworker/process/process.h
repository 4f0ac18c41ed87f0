/* What relays and consumers have in common as server processes. */
#ifndef OUTBOX_PROCESS_H
#define OUTBOX_PROCESS_H

#include "store/shared.h"

constexpr char PROCESS_RELAY[] = "outbox relay";
constexpr char PROCESS_CONSUMER[] = "outbox consumer";

extern const char *process_name(void);
extern WorkerKind process_kind(void);
extern bool process_is_consumer(void);
extern void process_connect(Oid database, const char *const (*own_settings)[2], int count);
[[nodiscard]] extern bool process_take_post(Database *database);
extern void process_keep_report(void);
extern void process_allow_threads(void);
extern bool process_report_statistics(void);

#endif
