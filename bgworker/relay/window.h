/*
 * The events that the relay holds in memory, within a fixed budget.
 *
 * An entry waits for its topic's metadata, then in its partition's queue, then flies. One from the
 * log that Kafka acknowledges is simply freed. Any other ends in an outcome, and stays until that
 * is stored.
 */
#ifndef OUTBOX_WINDOW_H
#define OUTBOX_WINDOW_H

#include "access/xlogdefs.h"

#include "bgworker/relay/schema_ids.h"
#include "store/event_row.h"

constexpr uint64 NO_LANE = 0;
constexpr int ANY_PARTITION = -1;

typedef enum Stage
{
	STAGE_NEW, /* in no queue */
	STAGE_WAITING,
	STAGE_QUEUED,
	STAGE_FLYING,
	STAGE_SETTLING
} Stage;

typedef enum Outcome
{
	OUTCOME_NONE,
	OUTCOME_PUBLISHED,
	OUTCOME_READY,	 /* waits for its topic or partition */
	OUTCOME_BLOCKED, /* waits for an earlier event of its lane */
	OUTCOME_REFUSED
} Outcome;

/* Whether a refused entry stands for its whole topic. */
typedef enum Hold
{
	HOLD_NONE,
	HOLD_FOR_AN_ATTEMPT,
	HOLD_FREE_OF_CHARGE
} Hold;

typedef struct Entry
{
	dlist_node in_window;
	dlist_node in_stage;
	Stage stage;
	int64 position;
	int16 segment;
	int32 revision;
	uint64 lane;
	XLogRecPtr fence;
	Topic *topic;
	Partition *partition;
	SchemaId *schema_id; /* NULL unless its prefix needs one */
	int32 named_partition;
	bool was_refused;
	bool is_scout; /* the parked row that holds its topic */
	bool is_stale; /* an operator has changed its row */

	rd_kafka_resp_err_t answer; /* while it flies */
	Outcome outcome;
	int32 outcome_queue;
	Hold hold;
	char *error;

	int64 timestamp; /* Unix milliseconds */
	int32 size;
	int32 charge;	/* against the budget */
	bool is_exempt; /* from that charge */
	bool is_pooled;
	Bytes key;
	Bytes value;
	int header_count;
	Header headers[FLEXIBLE_ARRAY_MEMBER]; /* followed by all the bytes */
} Entry;

#define entry_in_stage(node) dlist_container(Entry, in_stage, node)

typedef enum Source
{
	SOURCE_LOG,
	SOURCE_LOOSE,
	SOURCE_PARKED,
	SOURCE_COUNT
} Source;

extern Entry *window_add(EventRow row, XLogRecPtr fence);
extern void window_remove(Entry *entry);
extern void window_exempt(Entry *entry, bool exempt);
extern Entry *window_find(int64 position);
extern List *window_entries(void);
extern bool window_is_empty(void);
extern bool window_has_room(Source source);
extern int64 window_oldest_from_log(void);

static inline Source
entry_source(const Entry *entry)
{
	if (entry->segment == SEGMENT_PARKED)
		return SOURCE_PARKED;
	return entry->segment == SEGMENT_LOOSE ? SOURCE_LOOSE : SOURCE_LOG;
}

/* Takes it out of its present queue, if any. */
static inline void
entry_move(Entry *entry, Stage stage, dlist_head *queue)
{
	if (entry->stage != STAGE_NEW)
		dlist_delete(&entry->in_stage);
	entry->stage = stage;
	dlist_push_tail(queue, &entry->in_stage);
}

#endif
