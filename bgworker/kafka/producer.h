/*
 * The relay's librdkafka clients.
 *
 * The fast producer pipelines a lane, which is safe only because any refusal is fatal to it. The
 * careful one survives refusals, and never carries two events of a lane at once. A client cannot
 * give a record back, so one that holds records that must not go is retired and replaced.
 */
#ifndef OUTBOX_PRODUCER_H
#define OUTBOX_PRODUCER_H

#include <librdkafka/rdkafka.h>

#include "nodes/pg_list.h"

#include "bgworker/process/timer.h"

#if RD_KAFKA_VERSION < 0x020002ff
#error "outbox needs librdkafka 2.0.2 or later"
#endif

constexpr int TRANSACTIONAL_ID_SIZE = 64;
#define TRANSACTION_TIMEOUT_MS 15000
constexpr int ANSWER_WITHIN_MS = 2000;

typedef enum ProducerRole
{
	PRODUCER_FAST,
	PRODUCER_CAREFUL,
	PRODUCER_PROBE, /* a careful one for stalled partitions */
	PRODUCER_ROLES
} ProducerRole;

typedef struct Producer
{
	rd_kafka_t *client;
	rd_kafka_queue_t *events;
	ProducerRole role;
	uint64 serial;
	List *topic_handles;
	int flights;   /* partitions that await its reports */
	int users;	   /* threads and rounds that need the client */
	bool answered; /* a broker has taken or refused one of its records */
	bool halted;   /* an error keeps it from sending any more */
	Millis purged_at;
	Millis silent_at; /* from then on, its next report is not worth a wait */
	bool retired;
	Millis abandon_at; /* once retired; after that its reports are never read */
	bool transactional;
	bool closed;	  /* its transaction takes no more records */
	bool in_doubt;	  /* its transaction may have committed */
	int64 sent_bytes; /* in its transaction */
} Producer;

typedef struct TopicHandle
{
	uint64 serial; /* of the producer for which it is valid */
	rd_kafka_topic_t *handle;
} TopicHandle;

typedef void (*DeliveryHandler)(void *record, rd_kafka_resp_err_t answer);
typedef void (*ClientErrorHandler)(rd_kafka_resp_err_t code, const char *text);

extern bool producer_configure(void);
extern bool producer_is_configured(void);
extern Producer *producer_get(ProducerRole role);
extern Producer *producer_get_transactional(ProducerRole role, const char *id);
extern Producer *producer_create_reader(const char *group, const char *const (*properties)[2], int count);
extern rd_kafka_topic_t *producer_topic(Producer *producer, const char *name, TopicHandle *cached);
extern void producer_poll_all(DeliveryHandler on_delivery, ClientErrorHandler on_error);
extern void producer_retire(Producer *producer);
extern void producer_retire_all(bool abandon);
extern bool producer_any_awaits_answers(void);
extern void producer_destroy_unused(void);

static inline void
producer_expect_answer(Producer *producer)
{
	producer->silent_at = timer_now + ANSWER_WITHIN_MS;
}

static inline bool
producer_is_abandoned(const Producer *producer)
{
	return producer->retired && timer_due(Min(producer->abandon_at, producer->silent_at));
}

#endif
