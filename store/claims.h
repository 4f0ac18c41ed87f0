/* Writes outbox.claims. Keys come from claim_key(). */
#ifndef OUTBOX_CLAIMS_H
#define OUTBOX_CLAIMS_H

#include "format/claim_key.h"

constexpr int CLAIMS_MOST_AT_ONCE = 64;
constexpr Datum NO_CLAIM_KEY = 0;

typedef struct Claims Claims;

extern Claims *claims_open(void);
extern void claims_close(Claims *claims);

/* False for a duplicate. It waits for rivals. */
[[nodiscard]] extern bool claims_take(Claims *claims, Datum key);

/* Only for the consumer, whose keys nobody else can have. NO_CLAIM_KEY is never a duplicate. */
extern void claims_take_all(Claims *claims, const Datum *keys, int count, bool *duplicates);

/* Undoes the last claims_take_all() for all keys but the first few. */
extern void claims_keep_first(Claims *claims, int count);

#endif
