/* The Avro schemas that received messages were written with, fetched from the registry by id. */
#ifndef OUTBOX_WRITER_SCHEMAS_H
#define OUTBOX_WRITER_SCHEMAS_H

#include "format/message.h"

/*
 * Gives an Avro message its payload, and leaves any other alone. False while its schema is being fetched.
 * Raises an error if the registry refuses the schema or the value does not fit it.
 */
[[nodiscard]] extern bool writer_schemas_decode(Message *message);

/* Why the registry gave no answer when last asked, or an empty text. */
extern const char *writer_schemas_problem(void);

/* Call it between transactions. True if an answer has come. */
extern bool writer_schemas_tend(void);
extern void writer_schemas_forget(void);

#endif
