/* What libFuzzer feeds its inputs to. */
#ifndef OUTBOX_FUZZ_TARGETS_H
#define OUTBOX_FUZZ_TARGETS_H

#include "format/bytes.h"

typedef void (*FuzzTarget)(Bytes input);

/* While it is false, any error is a finding. An internal error always is. */
extern bool fuzz_may_refuse;

extern FuzzTarget fuzz_target(const char *name);

#endif
