/* Follows each partition's flight, and decides what its failure means once it has landed. */
#ifndef OUTBOX_REVIEW_H
#define OUTBOX_REVIEW_H

#include "bgworker/relay/window.h"

typedef struct FlightSummary
{
	bool answered;
	bool failed;
	bool more_queued;
} FlightSummary;

extern FlightSummary review_summarize_flights(const Producer *producer);
extern void review_commit_flights(const Producer *producer);
extern bool review_abort_flights(const Producer *producer, rd_kafka_resp_err_t cause, bool one_topic);
extern void review_note_answer(void *flying_entry, rd_kafka_resp_err_t answer);
extern void review_partitions(void);

#endif
