#include "compat.h"

#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "bgworker/process/step.h"
#include "bgworker/relay/fence.h"
#include "bgworker/relay/intake.h"
#include "bgworker/relay/routing.h"
#include "bgworker/relay/settle.h"
#include "bgworker/relay/unpark.h"
#include "store/sql.h"

constexpr int EVENTS_PER_STEP = 1000;
constexpr int SURVEY_SPACING_MS = 60000;
constexpr int CATCH_UP_MS = 20;

static void survey(void);
static void read_rows(void);

static Step survey_step = {"survey the parked events", survey};
static Step read_step = {"read parked events", read_rows};
static Millis survey_at;
static Millis retry_at = NEVER;
static dlist_head queues = DLIST_STATIC_INIT(queues);

typedef struct Reading
{
	LaneProbe probe;
	XLogRecPtr fence; /* covers an operator's corrections too */
	int events;
} Reading;

void
unpark_note_ready(Topic *topic, int32 queue_id, int64 position)
{
	ReadyQueue *queue = queue_id < 0 ? &topic->ready : &topics_partition(topic, queue_id)->ready;

	topic->troubled = true;
	queue->after = queue->listed ? Min(queue->after, position - 1) : position - 1;
	if (!queue->listed)
		dlist_push_tail(&queues, &queue->node);
	queue->listed = true;
}

/* Takes a topic, a queue and a position. */
void
unpark_note_ready_row(const Datum *values, const bool *nulls, void *unused)
{
	unpark_note_ready(topics_get(bytes_of_varlena(values[0])), DatumGetInt32(values[1]),
					  DatumGetInt64(values[2]));
}

void
unpark_note_retry(void)
{
	retry_at = 0;
}

void
unpark_survey_soon(void)
{
	survey_at = 0;
	timer_run_again();
}

/* Takes a topic, a queue and a position if it has ready rows, and whether it is held. */
static void
note_surveyed(const Datum *values, const bool *nulls, void *unused)
{
	Topic *topic = topics_get(bytes_of_varlena(values[0]));

	topic->troubled = true;
	topic->held |= DatumGetBool(values[3]);
	if (!nulls[1])
		unpark_note_ready_row(values, nulls, nullptr);
}

static void
survey(void)
{
	static const SqlQuery parked = {.text = "SELECT * FROM outbox._parked_survey"};
	ListCell *cell;

	foreach(cell, topics_all())
	{
		Topic *topic = lfirst(cell);

		topic->held = topic->holders_settling > 0;
		topic->troubled &= !settle_is_idle();
	}
	sql_each(&parked, nullptr, note_surveyed, nullptr);
	retry_at = 0;
}

/* Nothing may be admitted while this returns false. */
bool
unpark_survey(void)
{
	if (survey_at > timer_now)
		return true;
	if (!step_run(&survey_step))
		return false;
	survey_at = timer_now + SURVEY_SPACING_MS;
	return true;
}

static bool
has_room(const Reading *reading)
{
	return reading->events < EVENTS_PER_STEP && window_has_room(SOURCE_PARKED);
}

static bool
may_read(const ReadyQueue *queue)
{
	Partition *partition = queue->partition;

	return !queue->topic->held && queue->after < intake_read_upto() &&
		   (partition == nullptr || !partition->stalled ||
			(partition->producer == nullptr && dlist_is_empty(&partition->queue) &&
			 dlist_is_empty(&queue->topic->waiting)));
}

/* False if the row must stay unread. An earlier event of its lane may lie where the intake has yet to look.
 */
static bool
take_row(Reading *reading, RowScan *scan)
{
	if (window_find(scan->position) != nullptr)
		return true;
	EventRow row = row_scan_row(scan);
	if (scan->position > intake_read_upto() || !intake_is_own(row))
		return false;
	routing_admit(&reading->probe, row, reading->fence);
	reading->events++;
	return true;
}

static void
open_index(RowScan *scan, const char *index, int key_count)
{
	row_scan_open(scan, catalog_table(catalog_get(), SEGMENT_PARKED)->table, catalog_relation(index),
				  GetActiveSnapshot(), key_count);
}

/* False once it is empty. */
static bool
read_queue(Reading *reading, RowScan *scan, ReadyQueue *queue)
{
	ScanKeyData keys[3];

	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_TEXTEQ, CStringGetTextDatum(queue->topic->name));
	ScanKeyInit(&keys[1], 2, BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(queue->partition != nullptr ? queue->partition->id : TOPIC_QUEUE));
	row_scan_key(&keys[2], 3, BTGreaterStrategyNumber, queue->after);
	row_scan_seek(scan, keys);
	while (has_room(reading) && may_read(queue))
	{
		if (!row_scan_next(scan, ForwardScanDirection))
			return false;
		if (!take_row(reading, scan))
		{
			queue->after = scan->position - 1;
			break;
		}
		queue->after = scan->position;
	}
	return true;
}

/* Each goes to the back of the list after its turn. */
static void
read_queues(Reading *reading)
{
	dlist_node *last = dlist_is_empty(&queues) ? nullptr : dlist_tail_node(&queues);
	dlist_node *node = nullptr;
	RowScan scan;

	open_index(&scan, "parked_ready", 3);
	while (node != last && has_room(reading))
	{
		ReadyQueue *queue = dlist_head_element(ReadyQueue, node, &queues);

		node = &queue->node;
		queue->listed = !may_read(queue) || read_queue(reading, &scan, queue);
		dlist_delete(node);
		if (queue->listed)
			dlist_push_tail(&queues, node);
	}
	row_scan_close(&scan);
}

/* Returns when to look again. */
static Millis
read_due(Reading *reading, RowScan *scan)
{
	TimestampTz now = GetCurrentTimestamp();

	row_scan_seek(scan, nullptr);
	while (row_scan_next(scan, ForwardScanDirection))
	{
		TimestampTz due = DatumGetTimestampTz(row_scan_row(scan).values[COLUMN_NEXT_ATTEMPT_AT]);

		if (due > now)
			return timer_now + 1 + TimestampDifferenceMilliseconds(now, due);
		if (!has_room(reading) || !take_row(reading, scan))
			return timer_now + CATCH_UP_MS;
	}
	return NEVER;
}

static void
read_rows(void)
{
	Reading reading = {.fence = fence_for_all_visible()};

	if (retry_at <= timer_now)
	{
		RowScan scan;

		open_index(&scan, "parked_due", 0);
		retry_at = read_due(&reading, &scan);
		row_scan_close(&scan);
	}
	read_queues(&reading);
	lanes_end_probe(&reading.probe);
}

Millis
unpark_next_work(void)
{
	dlist_iter each;

	dlist_foreach(each, &queues)
		if (may_read(dlist_container(ReadyQueue, node, each.cur)))
			return timer_now;
	return survey_at == 0 ? timer_now : retry_at;
}

void
unpark_read(void)
{
	if (window_has_room(SOURCE_PARKED) && timer_due(unpark_next_work()) && step_run(&read_step))
		timer_run_again();
}

void
unpark_forget_queues(void)
{
	dlist_init(&queues);
	unpark_survey_soon();
}
