#include "compat.h"

#include "bgworker/exactly_once/round.h"
#include "bgworker/exactly_once/round_job.h"
#include "bgworker/exactly_once/round_trouble.h"
#include "bgworker/kafka/health.h"
#include "bgworker/relay/fence.h"
#include "bgworker/relay/progress.h"
#include "bgworker/relay/review.h"
#include "store/settings.h"

constexpr int LONGEST_ROUND_MS = 100;
constexpr int64 LARGEST_ROUND_BYTES = 14 * 1024 * 1024;
constexpr int CLEAR_AFTER_MS = 1000;
constexpr int TRANSACTIONAL_IDS = 16;
constexpr int MOST_RESUMPTIONS = 4;
constexpr int PROBE_TURN_MS = 3000;
constexpr int PROBE_HANDOVER_MS = 100;

typedef enum Phase
{
	PHASE_COLD, /* without an initialized producer */
	PHASE_READY,
	PHASE_OPEN,
	PHASE_SEALED, /* takes no more; awaits its intent, its answers and the fence */
	PHASE_WORKING /* a job runs */
} Phase;

typedef struct Round
{
	Producer *producer;
	Topic *only_topic;
	Millis ready_at;
	Millis opened_at;
	Millis retry_at;
	RoundJob job;
	XLogRecPtr intent_fence; /* invalid until it is saved */
	Intent intent;
	Phase phase;
	int resumptions; /* of a slow initialization */
	bool initialized;

	Millis wanted_since; /* the last probe of the stalled partition that has waited longest */
	int32 wanted_slot;
	bool wanted;

	bool in_doubt; /* the intent may have committed */
	bool verdict_known;
	bool verdict;
	Producer *doubter; /* whose flights it covers; NULL for an earlier relay's */
} Round;

static bool exactly_once;
static bool loaded;
static Round rounds[PRODUCER_ROLES];
static Millis committed_at;

/* The mode holds for the life of a relay. */
void
round_choose_mode(void)
{
	exactly_once = settings.delivery == DELIVERY_EXACTLY_ONCE;
	for (int role = 0; role < PRODUCER_ROLES; role++)
		rounds[role].intent.role = role;
}

bool
round_needs_new_relay(void)
{
	static bool stuck;

	for (int role = 0; role < PRODUCER_ROLES && !stuck; role++)
	{
		stuck = round_job_is_stuck(&rounds[role].job);
		if (stuck)
			ereport(LOG,
					errmsg("outbox: a Kafka transaction found no group coordinator; the relay restarts"));
	}
	return stuck || exactly_once != (settings.delivery == DELIVERY_EXACTLY_ONCE);
}

/* True once nothing that an earlier relay sent is in doubt. Until then nothing may be read. */
bool
round_recover(void)
{
	ListCell *cell;

	if (!loaded)
		foreach(cell, intent_load_all(&loaded))
		{
			Round *round = &rounds[((Intent *) lfirst(cell))->role];

			round->intent = *(Intent *) lfirst(cell);
			round->in_doubt = true;
			/* The default mode may repeat events, and may lack the rights to ask. */
			round->verdict_known = !exactly_once;
		}
	bool recovered = loaded;
	for (Round *round = rounds; round < rounds + PRODUCER_ROLES; round++)
	{
		if (!round->in_doubt || round->doubter != nullptr)
			continue;
		round->in_doubt = !round->verdict_known || !intent_resolve(&round->intent, round->verdict);
		recovered &= !round->in_doubt;
	}
	return recovered;
}

static void
start_job(Round *round, JobKind kind, Producer *user)
{
	if (round_job_start(&round->job, kind, user, &round->intent))
		round->phase = PHASE_WORKING;
	else
	{
		producer_retire(user);
		producer_retire(round->producer);
	}
}

/* Its flights land as it is abandoned. A successor aborts its transaction. */
static void
give_up_producer(Round *round)
{
	/* Consumers wait for as long as that stays open. */
	if (round->intent.role != PRODUCER_PROBE && (round->phase == PHASE_OPEN || round->phase == PHASE_SEALED))
		round->wanted = true;
	producer_retire(round->producer);
	round->producer->closed = true;
	round->producer->users--;
	round->producer = nullptr;
	round->phase = PHASE_COLD;
	timer_run_again();
}

static void
begin(Round *round, Topic *topic)
{
	rd_kafka_error_t *error = rd_kafka_begin_transaction(round->producer->client);

	if (error != nullptr)
	{
		rd_kafka_error_destroy(error);
		give_up_producer(round);
		return;
	}
	round->phase = PHASE_OPEN;
	round->opened_at = timer_now;
	round->intent_fence = InvalidXLogRecPtr;
	round->producer->closed = round->producer->halted = false;
	round->producer->sent_bytes = 0;
	/* Kafka denies a transaction as a whole, and does not say for which topic. */
	round->only_topic = topic->suspected ? topic : nullptr;
}

/* Stalled partitions take turns, each under an id of its own, which its failed probe may leave unusable. */
static bool
is_turn_to_probe(Round *round, Partition *partition)
{
	int32 slot = (int32) ((partition->topic->hash + partition->id) & PG_INT32_MAX);

	if (round->phase != PHASE_COLD && round->intent.slot == slot)
	{
		partition->probed_at = timer_now;
		return true;
	}
	if (!round->wanted || partition->probed_at < round->wanted_since)
	{
		round->wanted_slot = slot;
		round->wanted_since = partition->probed_at;
	}
	round->wanted = true;
	if (round->phase == PHASE_READY && timer_due(round->ready_at + PROBE_HANDOVER_MS))
		give_up_producer(round);
	return false;
}

/* The producer that takes this partition's records now, if any. */
Producer *
round_producer(ProducerRole role, Partition *partition)
{
	Round *round = &rounds[role];
	Topic *topic = partition->topic;

	if (!exactly_once)
		return producer_get(role);
	if (role == PRODUCER_PROBE && !is_turn_to_probe(round, partition))
		return nullptr;
	round->wanted |= role != PRODUCER_PROBE;
	if (round->phase == PHASE_READY && !round->producer->retired && round->producer->flights == 0 &&
		timer_due(round->retry_at))
		begin(round, topic);
	if (round->phase != PHASE_OPEN || round->producer->retired ||
		round->only_topic != (topic->suspected ? topic : nullptr))
		return nullptr;
	return round->producer;
}

static void
warm_up(Round *round)
{
	bool needed = round->in_doubt ? !round->verdict_known : round->wanted;

	if (!needed || !health_is_up() || !timer_due(round->retry_at))
		return;
	if (round->intent.role == PRODUCER_PROBE && !round->in_doubt)
		round->intent.slot = round->wanted_slot;
	char id[TRANSACTIONAL_ID_SIZE];
	intent_transactional_id(&round->intent, id);
	round->producer = producer_get_transactional(round->intent.role, id);
	if (round->producer == nullptr)
		return;
	round->wanted = false;
	round->producer->users++;
	round->resumptions = 0;
	round->phase = PHASE_READY;
	start_job(round, JOB_INITIALIZE, round->producer);
}

static void
note_committed(Round *round, Producer *producer)
{
	review_commit_flights(producer);
	round_trouble_end();
	committed_at = timer_now;
}

static void
end_doubt(Round *round, bool committed)
{
	round->verdict_known = true;
	round->verdict = committed;
	if (round->doubter == nullptr)
		return;
	if (committed)
		note_committed(round, round->doubter);
	round->doubter->in_doubt = false;
	round->doubter = nullptr;
	round->in_doubt = false;
}

static void
read_token(Round *round)
{
	Producer *reader = producer_create_reader(round->job.group, nullptr, 0);

	if (reader != nullptr)
		start_job(round, JOB_READ_TOKEN, reader);
	else
		give_up_producer(round);
}

/* A probe is expected to fail, unless everything waits for its verdict. */
static void
note_trouble(Round *round, rd_kafka_resp_err_t error, const char *text)
{
	if (round->intent.role != PRODUCER_PROBE || round->in_doubt)
		round->retry_at = timer_now + round_trouble_note(error, text);
}

static void
fail(Round *round)
{
	note_trouble(round, round->job.error, round->job.error_text);
	give_up_producer(round);
}

static void
finish_initializing(Round *round)
{
	/* A transaction that touched a stalled partition cannot end, and its id is of no use until it has. */
	bool id_is_stuck = round->job.error == RD_KAFKA_RESP_ERR_CONCURRENT_TRANSACTIONS;

	round->initialized = round->job.error == RD_KAFKA_RESP_ERR_NO_ERROR;
	/* Kafka withholds an offset until its transaction has ended, so even a stuck id gives a sound verdict. */
	if (round->in_doubt && (round->initialized || id_is_stuck))
		read_token(round);
	else if (round->initialized)
		return;
	else if (id_is_stuck)
	{
		if (round->intent.role != PRODUCER_PROBE)
			round->intent.slot = (round->intent.slot + 1) % TRANSACTIONAL_IDS;
		fail(round);
	}
	else if (round->job.resumable && !round->producer->retired && round->resumptions++ < MOST_RESUMPTIONS)
	{
		note_trouble(round, round->job.error, round->job.error_text);
		start_job(round, JOB_INITIALIZE, round->producer);
	}
	else
		fail(round);
}

static void
finish_job(Round *round)
{
	const RoundJob *job = &round->job;
	bool succeeded = job->error == RD_KAFKA_RESP_ERR_NO_ERROR;

	round->phase = PHASE_READY;
	round->ready_at = timer_now;
	timer_run_again();
	if (job->kind == JOB_INITIALIZE)
	{
		finish_initializing(round);
		return;
	}
	if (job->kind == JOB_COMMIT && (succeeded || !job->may_have_committed))
		end_doubt(round, succeeded);
	if (job->kind == JOB_READ_TOKEN && succeeded)
		end_doubt(round, job->token_matches);
	if (job->error == RD_KAFKA_RESP_ERR__FENCED)
		round_trouble_note_fenced(round->opened_at);
	if (!succeeded)
		fail(round);
	else if (!round->initialized)
		give_up_producer(round);
}

static void
seal_if_due(Round *round, bool more_to_read)
{
	FlightSummary flights = review_summarize_flights(round->producer);
	bool could_grow = round->intent.role == PRODUCER_FAST && (more_to_read || flights.more_queued);

	if (could_grow && !flights.failed && round->producer->sent_bytes < LARGEST_ROUND_BYTES &&
		!timer_due(round->opened_at + LONGEST_ROUND_MS))
		return;
	round->phase = PHASE_SEALED;
	round->producer->closed = true;
}

static void
abort_round(Round *round)
{
	/* Beginning fails now, with the error that spoilt the open transaction. */
	rd_kafka_error_t *cause = rd_kafka_begin_transaction(round->producer->client);

	if (!review_abort_flights(round->producer, rd_kafka_error_code(cause), round->only_topic != nullptr))
		note_trouble(round, rd_kafka_error_code(cause), rd_kafka_err2str(rd_kafka_error_code(cause)));
	if (cause != nullptr)
		rd_kafka_error_destroy(cause);
	round->phase = PHASE_READY;
	if (!round->producer->retired)
		start_job(round, JOB_ABORT, round->producer);
}

static void
end_if_due(Round *round)
{
	FlightSummary flights = review_summarize_flights(round->producer);

	if (!flights.answered)
		return;
	if (flights.failed || round->producer->flights == 0)
	{
		abort_round(round);
		return;
	}
	if (round->intent_fence == InvalidXLogRecPtr)
		round->intent_fence = intent_save(&round->intent, round->producer);
	if (round->intent_fence == InvalidXLogRecPtr)
		return;
	fence_require(round->intent_fence);
	if (fence_advance() < round->intent_fence)
		return;
	start_job(round, JOB_COMMIT, round->producer);
	if (round->phase != PHASE_WORKING)
		return;
	round->doubter = round->producer;
	round->doubter->in_doubt = round->in_doubt = true;
	round->verdict_known = false;
}

static void
tend(Round *round, bool more_to_read)
{
	if (round_job_finish(&round->job))
		finish_job(round);
	if (round->phase != PHASE_WORKING && round->producer != nullptr && round->producer->retired)
	{
		if (rd_kafka_fatal_error(round->producer->client, nullptr, 0) == RD_KAFKA_RESP_ERR__FENCED)
			round_trouble_note_fenced(round->phase == PHASE_READY ? timer_now : round->opened_at);
		give_up_producer(round);
	}
	if (round->phase == PHASE_SEALED && round->intent.role == PRODUCER_PROBE &&
		timer_due(round->opened_at + PROBE_TURN_MS))
		give_up_producer(round);
	if (round->phase == PHASE_COLD)
		warm_up(round);
	if (round->phase == PHASE_OPEN)
		seal_if_due(round, more_to_read);
	if (round->phase == PHASE_SEALED)
		end_if_due(round);
}

void
round_tend(bool more_to_read)
{
	for (int role = 0; role < PRODUCER_ROLES && exactly_once && loaded; role++)
		tend(&rounds[role], more_to_read);
}

static bool
has_doubt(void)
{
	for (int role = 0; role < PRODUCER_ROLES; role++)
		if (rounds[role].in_doubt)
			return true;
	return false;
}

void
round_tidy(bool at_once)
{
	if (intent_any_saved() && window_is_empty() && !has_doubt() && progress_is_saved() &&
		(at_once || timer_due(committed_at + CLEAR_AFTER_MS)))
		intent_clear_all();
}

bool
round_is_idle(void)
{
	return !has_doubt();
}
