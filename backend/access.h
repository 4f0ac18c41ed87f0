/* Which topics the current user may emit to, consume, watch or operate. */
#ifndef OUTBOX_ACCESS_H
#define OUTBOX_ACCESS_H

#include "utils/array.h"

#include "format/bytes.h"

typedef enum Level
{
	LEVEL_EMIT,
	LEVEL_CONSUME,
	LEVEL_MONITOR,
	LEVEL_OPERATE, /* includes the others */
	LEVEL_COUNT
} Level;

extern ArrayType *access_patterns(Level level);
[[nodiscard]] extern bool access_allows(Level level, Bytes topic);
extern void access_require(Level level, Bytes topic);

#endif
