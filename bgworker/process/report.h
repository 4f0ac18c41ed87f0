/* What a relay or a consumer tells sessions through shared memory, and operators through the server log. */
#ifndef OUTBOX_REPORT_H
#define OUTBOX_REPORT_H

#include "store/shared.h"

extern void report_begin(void);
extern RelayState report_current_state(void);
extern void report_state(RelayState state, const char *error);
extern void report_config_error(const char *error);
extern void report_step_error(const char *error);
extern void report_transaction_error(RelayState state, const char *error);
extern void report_lift_fence(void);
extern void report_stalled_partitions(int count);
extern void report_activity(const char *activity);
extern void report_make_printable(char *text);

#endif
