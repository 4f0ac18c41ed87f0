/* A client that is destroyed with a commit under way spins until that times out, so each commit keeps its
 * own. */
#include "compat.h"

#include "utils/memutils.h"

#include "bgworker/consumer/mirror.h"
#include "bgworker/kafka/health.h"

constexpr int SPACING_MS = 500;
/* Mends a refused commit, and keeps Kafka from forgetting a silent group. */
constexpr int LONGEST_SPACING_MS = 10000;

typedef struct Commit
{
	Producer *reader;
	rd_kafka_queue_t *answer;
} Commit;

static List *commits;

static bool
is_committing(const Producer *reader)
{
	ListCell *cell;

	foreach(cell, commits)
		if (((Commit *) lfirst(cell))->reader == reader)
			return true;
	return false;
}

static void
start_commit(Producer *reader, const rd_kafka_topic_partition_list_t *offsets)
{
	rd_kafka_queue_t *answer = rd_kafka_queue_new(reader->client);

	if (rd_kafka_commit_queue(reader->client, offsets, answer, nullptr, nullptr) !=
		RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		rd_kafka_queue_destroy(answer);
		return;
	}
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	Commit *commit = palloc(sizeof(Commit));
	*commit = (Commit){reader, answer};
	commits = lappend(commits, commit);
	MemoryContextSwitchTo(caller);
	reader->users++;
}

void
mirror_update(Mirror *mirror, Producer *reader, const Places *places)
{
	uint64 sum = 0;

	if (!health_is_up() || !timer_due(mirror->sent_at + SPACING_MS) || is_committing(reader))
		return;
	rd_kafka_topic_partition_list_t *offsets = rd_kafka_topic_partition_list_new(0);
	ListCell *cell;
	foreach(cell, places->all)
	{
		const Place *place = lfirst(cell);

		if (place->next == UNKNOWN_OFFSET)
			continue;
		rd_kafka_topic_partition_list_add(offsets, place->topic, place->partition)->offset = place->next;
		sum += (uint64) place->next + 1;
	}
	if (offsets->cnt > 0 && (sum != mirror->sum || timer_due(mirror->sent_at + LONGEST_SPACING_MS)))
	{
		start_commit(reader, offsets);
		*mirror = (Mirror){sum, timer_now};
	}
	rd_kafka_topic_partition_list_destroy(offsets);
}

void
mirror_collect_answers(void)
{
	ListCell *cell;

	foreach(cell, commits)
	{
		Commit *commit = lfirst(cell);
		rd_kafka_event_t *event = rd_kafka_queue_poll(commit->answer, 0);

		if (event == nullptr)
			continue;
		rd_kafka_event_destroy(event);
		rd_kafka_queue_destroy(commit->answer);
		commit->reader->users--;
		commits = foreach_delete_current(commits, cell);
		pfree(commit);
	}
}
