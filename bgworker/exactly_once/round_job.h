/* librdkafka's transactional calls block, so each runs in a thread. */
#ifndef OUTBOX_ROUND_JOB_H
#define OUTBOX_ROUND_JOB_H

#include <stdatomic.h>

#include "bgworker/exactly_once/intent.h"
#include "store/shared.h"

typedef enum JobKind
{
	JOB_INITIALIZE, /* ends whatever transaction this id has open, and fences its producer */
	JOB_READ_TOKEN,
	JOB_COMMIT,
	JOB_ABORT
} JobKind;

/* The thread owns it from round_job_start() until round_job_finish() returns true. */
typedef struct RoundJob
{
	Producer *user; /* NULL while none runs */
	rd_kafka_t *client;
	JobKind kind;
	char group[TRANSACTIONAL_ID_SIZE];
	Intent intent;
	Millis started_at;
	atomic_bool done;

	rd_kafka_resp_err_t error;
	char error_text[ERROR_TEXT_SIZE];
	bool resumable; /* by the same call on the same client */
	atomic_bool may_have_committed;
	bool token_matches;
} RoundJob;

[[nodiscard]] extern bool round_job_start(RoundJob *job, JobKind kind, Producer *user, const Intent *intent);
extern bool round_job_finish(RoundJob *job);
extern bool round_job_is_stuck(const RoundJob *job);

#endif
