/* Reads parked events back into the window once they are ready or due. */
#ifndef OUTBOX_UNPARK_H
#define OUTBOX_UNPARK_H

#include "bgworker/relay/topics.h"

extern void unpark_survey_soon(void);
[[nodiscard]] extern bool unpark_survey(void);
extern void unpark_note_ready(Topic *topic, int32 queue, int64 position);
extern void unpark_note_ready_row(const Datum *values, const bool *nulls, void *unused);
extern void unpark_note_retry(void);
extern void unpark_read(void);
extern Millis unpark_next_work(void);
extern void unpark_forget_queues(void);

#endif
