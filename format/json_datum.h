/* What to_json() gives, without its catalog look-ups for every value of a common type. */
#ifndef OUTBOX_JSON_DATUM_H
#define OUTBOX_JSON_DATUM_H

#include "format/json_print.h"
#include "format/pinned_settings.h"

/* In the database's encoding. With `pinned` NULL, the session's settings apply. */
extern void json_datum_print(StringInfo out, Datum value, Oid type, PinnedSettings *pinned);

#endif
