/* Runs a step in a subtransaction. */
#ifndef OUTBOX_ATTEMPT_H
#define OUTBOX_ATTEMPT_H

[[nodiscard]] extern ErrorData *attempt(void (*step)(void *), void *argument,
										bool (*is_expected)(int sqlstate));
extern bool attempt_any_error(int sqlstate);

#endif
