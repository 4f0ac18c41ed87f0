/* A subscription's claims on messages. Applications take theirs through outbox.claim(). */
#ifndef OUTBOX_CLAIMS_H
#define OUTBOX_CLAIMS_H

#include "format/message.h"

typedef struct Claims Claims;

extern Claims *claims_open(const char *subscription);
extern bool claims_take(Claims *claims, const char *topic, const Message *message);
extern void claims_close(Claims *claims);

#endif
