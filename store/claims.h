/* Writes outbox.claims, for subscriptions and for outbox.claim(). */
#ifndef OUTBOX_CLAIMS_H
#define OUTBOX_CLAIMS_H

#include "format/claim_key.h"

typedef struct Claims Claims;

/* Only a database's one consumer takes claims that have a topic, so it has no rivals to wait for. */
extern Claims *claims_open(bool has_rivals);

/* False for a duplicate. */
extern bool claims_take(Claims *claims, const ClaimScope *scope, Bytes id);
extern void claims_close(Claims *claims);

#endif
