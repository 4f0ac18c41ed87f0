/* A quick way from ordinary JSON to jsonb. What it declines is left to the server's parser. */
#ifndef OUTBOX_JSON_READ_H
#define OUTBOX_JSON_READ_H

#include "utils/jsonb.h"

#include "format/bytes.h"

/* Takes valid UTF-8 with no zero byte. Returns exactly what jsonb_in() would, or NULL. */
extern Jsonb *json_read(Bytes text);

/* Sorts the pairs as jsonb keeps them. Of those with one key, that of the highest `order` stays. */
extern JsonbValue json_read_object(JsonbPair *pairs, int count);

#endif
