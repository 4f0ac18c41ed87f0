/* The one path by which an event enters a transaction. */
#ifndef OUTBOX_EMIT_H
#define OUTBOX_EMIT_H

#include "format/value.h"
#include "store/event_row.h"

extern EncodedValue emit_encode_argument(FunctionCallInfo fcinfo, int argument);
extern Bytes emit_topic_argument(FunctionCallInfo fcinfo, int argument);
extern void emit_set_value(EventRow row, EncodedValue value);
extern void emit_set_tombstone(EventRow row);
extern void emit_set_number(EventRow row, Column column, NullableDatum argument, const char *name,
							int32 least);
extern void emit_new(EventRow row, Envelope otherwise);

#endif
