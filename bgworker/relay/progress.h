/* The cursor, and the counts of published events that are saved with it. */
#ifndef OUTBOX_PROGRESS_H
#define OUTBOX_PROGRESS_H

#include "bgworker/relay/window.h"

extern void progress_note_published(const Entry *entry);
extern void progress_note_departure(const Entry *entry);
extern int64 progress_last_departure(void);
extern Millis progress_last_unparked_at(void);
extern int64 progress_cursor(void);
extern void progress_save(bool at_once);
extern bool progress_is_saved(void);

#endif
