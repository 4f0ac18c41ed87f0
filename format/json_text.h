/*
 * Parses JSON from outside with the server's parser, in any database encoding. jsonb cannot hold NUL or
 * a character that the encoding lacks, so all but ASCII is disguised until json_text_string().
 */
#ifndef OUTBOX_JSON_TEXT_H
#define OUTBOX_JSON_TEXT_H

#include "utils/jsonb.h"

#include "format/bytes.h"

/* The text is UTF-8. Raises an error if it is not JSON. */
extern JsonbValue *json_text_parse(Bytes text, int max_depth);

/* NULL unless the value is an object with that member. */
extern JsonbValue *json_text_member(const JsonbValue *object, const char *name);

/* The true characters of a string, in UTF-8. */
extern Bytes json_text_string(const JsonbValue *string);

/* Returns -1 for anything but a whole number that is not negative and fits. */
extern int32 json_text_natural(const JsonbValue *number);

extern Bytes json_text_without_mark(Bytes text);

#endif
