/* Encodes an event's value with its topic's Avro schema, if that has one and the caller named no schema id.
 */
#ifndef OUTBOX_AVRO_VALUE_H
#define OUTBOX_AVRO_VALUE_H

#include "store/event_row.h"

[[nodiscard]] extern bool avro_value_set(EventRow row, Datum payload, Oid type);
extern void avro_value_convert(EventRow row);

#endif
