/* The events of the open transaction, as the tuples that its commit will insert. */
#ifndef OUTBOX_BUFFER_H
#define OUTBOX_BUFFER_H

#include "store/event_row.h"

typedef void (*BufferVisitor)(HeapTupleData *tuples, int count, void *argument);

extern void buffer_append(EventRow row);
extern int64 buffer_count(void);
extern void buffer_visit(BufferVisitor visit, void *argument);
extern void buffer_end_subtransaction(bool committed);
extern void buffer_close_file(void);
extern void buffer_forget(void);

#endif
