/* What outbox.claims knows a message by. Keys are stored and dumped, so their form must never change. */
#ifndef OUTBOX_CLAIM_KEY_H
#define OUTBOX_CLAIM_KEY_H

#include "format/bytes.h"

/* Within which an id is unique. Only a subscription has a topic, and only a CloudEvent a source. */
typedef struct ClaimScope
{
	Bytes handler;
	Bytes topic;
	Bytes source;
} ClaimScope;

/* Takes text in the database's encoding, and returns a bytea. */
extern Datum claim_key(const ClaimScope *scope, Bytes id);

#endif
