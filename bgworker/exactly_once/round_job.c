#include "compat.h"

#include "bgworker/exactly_once/round_job.h"
#include "bgworker/process/wakeup.h"

constexpr int JOB_TIMEOUT_MS = 3000;
constexpr int LONG_TIMEOUT_MS = 10000;
constexpr int STUCK_AFTER_MS = LONG_TIMEOUT_MS + 1000;

static bool
succeeds(RoundJob *job, rd_kafka_error_t *error)
{
	if (error == nullptr)
		return true;
	job->error = rd_kafka_error_code(error);
	job->resumable = rd_kafka_error_is_retriable(error);
	strlcpy(job->error_text, rd_kafka_error_string(error), sizeof(job->error_text));
	rd_kafka_error_destroy(error);
	return false;
}

static rd_kafka_topic_partition_list_t *
token_place(const RoundJob *job)
{
	rd_kafka_topic_partition_list_t *place = rd_kafka_topic_partition_list_new(1);

	rd_kafka_topic_partition_list_add(place, job->intent.topic, 0);
	return place;
}

/* The token is the metadata of a consumer offset, which commits or aborts with the records. */
static void
commit(RoundJob *job)
{
	rd_kafka_consumer_group_metadata_t *group = rd_kafka_consumer_group_metadata_new(job->group);
	rd_kafka_topic_partition_list_t *offsets = token_place(job);

	offsets->elems[0].offset = 0;
	offsets->elems[0].metadata = rd_kafka_mem_malloc(nullptr, TOKEN_LENGTH);
	offsets->elems[0].metadata_size = TOKEN_LENGTH;
	memcpy(offsets->elems[0].metadata, job->intent.token, TOKEN_LENGTH);
	if (succeeds(job, rd_kafka_send_offsets_to_transaction(job->client, offsets, group, LONG_TIMEOUT_MS)))
	{
		job->may_have_committed = true;
		succeeds(job, rd_kafka_commit_transaction(job->client, LONG_TIMEOUT_MS));
	}
	rd_kafka_topic_partition_list_destroy(offsets);
	rd_kafka_consumer_group_metadata_destroy(group);
}

static void
read_token(RoundJob *job)
{
	rd_kafka_topic_partition_list_t *offsets = token_place(job);

	job->error = rd_kafka_committed(job->client, offsets, LONG_TIMEOUT_MS);
	const rd_kafka_topic_partition_t *found = &offsets->elems[0];
	if (job->error == RD_KAFKA_RESP_ERR_NO_ERROR)
		job->error = found->err;
	/* A deleted topic takes its offsets along. */
	if (job->error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
		job->error = RD_KAFKA_RESP_ERR_NO_ERROR;
	strlcpy(job->error_text, rd_kafka_err2str(job->error), sizeof(job->error_text));
	job->token_matches =
		found->metadata_size == TOKEN_LENGTH && memcmp(found->metadata, job->intent.token, TOKEN_LENGTH) == 0;
	rd_kafka_topic_partition_list_destroy(offsets);
}

static void *
run(void *argument)
{
	RoundJob *job = argument;

	switch (job->kind)
	{
		case JOB_INITIALIZE:
			succeeds(job, rd_kafka_init_transactions(job->client, JOB_TIMEOUT_MS));
			break;
		case JOB_READ_TOKEN:
			read_token(job);
			break;
		case JOB_COMMIT:
			commit(job);
			break;
		case JOB_ABORT:
			succeeds(job, rd_kafka_abort_transaction(job->client, JOB_TIMEOUT_MS));
			break;
	}
	atomic_store(&job->done, true);
	wakeup_from_thread();
	return nullptr;
}

bool
round_job_start(RoundJob *job, JobKind kind, Producer *user, const Intent *intent)
{
	job->client = user->client;
	job->kind = kind;
	job->started_at = timer_now;
	job->intent = *intent;
	intent_group(intent, job->group);
	job->error = RD_KAFKA_RESP_ERR_NO_ERROR;
	job->may_have_committed = job->token_matches = false;
	atomic_store(&job->done, false);
	if (!wakeup_start_thread(run, job))
		return false;
	job->user = user;
	user->users++;
	return true;
}

bool
round_job_finish(RoundJob *job)
{
	if (job->user == nullptr || !atomic_load(&job->done))
		return false;
	job->user->users--;
	if (job->kind == JOB_READ_TOKEN)
		producer_retire(job->user);
	job->user = nullptr;
	return true;
}

/*
 * librdkafka drops a request for the group's coordinator after three failures, and then sends the
 * offsets neither in time nor ever. No call frees that thread.
 */
bool
round_job_is_stuck(const RoundJob *job)
{
	return job->user != nullptr && job->kind == JOB_COMMIT && !atomic_load(&job->done) &&
		   !job->may_have_committed && timer_due(job->started_at + STUCK_AFTER_MS);
}
