/* The plans of the helpers that have fired in this session. */
#ifndef OUTBOX_HELPER_CACHE_H
#define OUTBOX_HELPER_CACHE_H

#include "backend/helper.h"

extern void *helper_cache_plan(const Helper *helper, const TriggerData *call);

#endif
