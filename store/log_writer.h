/* Appends one transaction's events to the log, at its commit or PREPARE. */
#ifndef OUTBOX_LOG_WRITER_H
#define OUTBOX_LOG_WRITER_H

#include "access/htup.h"

typedef struct LogWriter LogWriter;

extern void log_writer_seed_tickets(void);
extern LogWriter *log_writer_open(int64 count, bool preparing);
extern void log_writer_append(LogWriter *writer, HeapTupleData *tuples, int count);
extern void log_writer_close(LogWriter *writer);

constexpr int LOG_WRITER_BATCH = 256;

#endif
