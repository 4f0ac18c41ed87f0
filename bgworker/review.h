/* Follows each partition's flight, and decides what its failure means once it has landed. */
#ifndef OUTBOX_REVIEW_H
#define OUTBOX_REVIEW_H

#include "bgworker/window.h"

extern void review_note_answer(void *flying_entry, rd_kafka_resp_err_t answer);
extern void review_partitions(void);

#endif
