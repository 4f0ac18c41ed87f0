/* Kafka's rules for topic names, and the patterns that cover them. */
#ifndef OUTBOX_TOPIC_NAME_H
#define OUTBOX_TOPIC_NAME_H

#include "utils/array.h"

#include "format/bytes.h"

constexpr int MAX_TOPIC_LENGTH = 249;

extern void topic_name_check(Bytes name);
extern void topic_name_check_pattern(Bytes pattern);
extern void topic_name_check_characters(Bytes name);
extern bool topic_name_is_prefix(Bytes pattern);
extern bool topic_name_matches_one(Bytes name, Bytes pattern);
extern bool topic_name_matches(Bytes name, ArrayType *patterns);

#endif
