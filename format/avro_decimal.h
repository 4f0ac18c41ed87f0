/* Between decimal text and Avro's unscaled, big-endian two's complement. */
#ifndef OUTBOX_AVRO_DECIMAL_H
#define OUTBOX_AVRO_DECIMAL_H

#include "format/bytes.h"

#define AVRO_MAX_DECIMAL_DIGITS 1000
constexpr int AVRO_MAX_DECIMAL_BYTES = 416; /* holds that many digits and a sign */
static_assert(8 * AVRO_MAX_DECIMAL_BYTES - 1 >= AVRO_MAX_DECIMAL_DIGITS * 3322 / 1000 + 1,
			  "a digit takes up to 3.322 bits");

/* Returns NULL and the fewest bytes that hold the number, or what is wrong. */
[[nodiscard]] extern const char *avro_decimal_from_text(Bytes text, int precision, int scale,
														Bytes *unscaled);

/* Text for numeric_in(), or NULL if there are too many digits. */
extern char *avro_decimal_to_text(Bytes unscaled, int64 scale);

#endif
