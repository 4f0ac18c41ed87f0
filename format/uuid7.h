/* Version 7 UUIDs (RFC 9562), which the server has only from PostgreSQL 18 on. */
#ifndef OUTBOX_UUID7_H
#define OUTBOX_UUID7_H

#include "utils/timestamp.h"
#include "utils/uuid.h"

extern pg_uuid_t *uuid7_generate(TimestampTz now);
extern int64 uuid7_unix_milliseconds(TimestampTz time);

#endif
