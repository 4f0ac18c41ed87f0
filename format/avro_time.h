/*
 * Between ISO 8601 and Avro's dates, times and timestamps. The server's own input functions depend on the
 * session, accept words such as "now", and know no nanoseconds.
 */
#ifndef OUTBOX_AVRO_TIME_H
#define OUTBOX_AVRO_TIME_H

#include "format/avro_type.h"

/* Returns NULL, or what is wrong. */
[[nodiscard]] extern const char *avro_time_from_text(const AvroType *type, Bytes text, int64 *ticks);

/* NULL outside the years 1 to 9999, or for a time outside the day. */
extern char *avro_time_to_text(const AvroType *type, int64 ticks);

#endif
