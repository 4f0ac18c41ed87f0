#include "compat.h"

#include "utils/memutils.h"

#include "bgworker/kafka/client_config.h"
#include "bgworker/kafka/client_security.h"
#include "bgworker/kafka/producer.h"
#include "bgworker/process/report.h"
#include "bgworker/process/wakeup.h"
#include "store/shared.h"

/* Records that a retired producer still delivers meanwhile need not be sent twice. */
constexpr int RETIREMENT_MS = 1000;
constexpr int PURGE_SPACING_MS = 5;
constexpr int FIRST_REBUILD_DELAY_MS = 25;
constexpr int LONGEST_REBUILD_DELAY_MS = 2000;

typedef struct Seat
{
	Producer *producer;
	Millis rebuild_at;
	Millis rebuild_delay;
	char transactional_id[TRANSACTIONAL_ID_SIZE]; /* empty for none */
} Seat;

static ClientConfig *config;
static Seat seats[PRODUCER_ROLES];
static List *producers; /* retired ones too */

static Producer *
create_client(const ClientConfig *from, rd_kafka_type_t type, rd_kafka_conf_t *conf)
{
	static uint64 serial;

	rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_DR | RD_KAFKA_EVENT_ERROR |
									   RD_KAFKA_EVENT_OAUTHBEARER_TOKEN_REFRESH);
	char error[ERROR_TEXT_SIZE];
	rd_kafka_t *client = rd_kafka_new(type, conf, error, sizeof(error));
	if (client == nullptr)
	{
		rd_kafka_conf_destroy(conf);
		client_config_redact(from, error);
		report_config_error(psprintf("librdkafka refuses outbox.kafka_config_file: %s", error));
		return nullptr;
	}

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	Producer *producer = palloc(sizeof(Producer));
	*producer = (Producer){
		.client = client, .events = rd_kafka_queue_get_main(client), .serial = ++serial, .abandon_at = NEVER};
	producers = lappend(producers, producer);
	MemoryContextSwitchTo(caller);
	rd_kafka_queue_io_event_enable(producer->events, wakeup_descriptor(), "", 1);
	/* An event that is already queued wakes nobody. */
	timer_run_again();
	return producer;
}

static Producer *
create(const ClientConfig *from, ProducerRole role, const char *transactional_id)
{
	rd_kafka_conf_t *conf = client_config_build(from);
	bool transactional = transactional_id[0] != '\0';

	if (transactional)
	{
		rd_kafka_conf_set(conf, "transactional.id", transactional_id, nullptr, 0);
		rd_kafka_conf_set(conf, "transaction.timeout.ms", CppAsString2(TRANSACTION_TIMEOUT_MS), nullptr, 0);
		/* librdkafka refuses a longer one than that. */
		rd_kafka_conf_set(conf, "socket.timeout.ms", CppAsString2(TRANSACTION_TIMEOUT_MS), nullptr, 0);
	}
	else if (role == PRODUCER_FAST)
		rd_kafka_conf_set(conf, "enable.gapless.guarantee", "true", nullptr, 0);
	Producer *producer = create_client(from, RD_KAFKA_PRODUCER, conf);
	if (producer != nullptr)
	{
		producer->role = role;
		producer->transactional = transactional;
	}
	return producer;
}

/* A consumer that joins no group, and is polled and retired like a producer. NULL if none can be had. */
Producer *
producer_create_reader(const char *group, const char *const (*properties)[2], int count)
{
	if (config == nullptr)
		return nullptr;
	rd_kafka_conf_t *conf = client_config_build(config);
	rd_kafka_conf_set(conf, "group.id", group, nullptr, 0);
	rd_kafka_conf_set(conf, "isolation.level", "read_committed", nullptr, 0);
	rd_kafka_conf_set(conf, "enable.auto.commit", "false", nullptr, 0);
	for (int i = 0; i < count; i++)
		rd_kafka_conf_set(conf, properties[i][0], properties[i][1], nullptr, 0);
	return create_client(config, RD_KAFKA_CONSUMER, conf);
}

/* False, with the cause reported, for a bad file. */
static bool
load_config(ClientConfig **loaded)
{
	MemoryContext caller = CurrentMemoryContext;
	volatile bool valid = true;

	PG_TRY();
	{
		*loaded = client_config_load();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		const char *message = CopyErrorData()->message;
		FlushErrorState();
		report_config_error(message);
		valid = false;
	}
	PG_END_TRY();
	return valid;
}

/* It has done nothing wrong, so it is heard for as long as Kafka goes on answering it. */
static void
dismiss(Producer *producer)
{
	if (producer->retired)
		return;
	producer_retire(producer);
	if (!producer->transactional)
		producer->abandon_at = timer_now + LONGEST_FAREWELL_MS;
}

static void
adopt_config(ClientConfig *loaded, Producer *fast)
{
	ListCell *cell;

	foreach(cell, producers)
		if (lfirst(cell) != fast)
			dismiss(lfirst(cell));
	if (config != nullptr)
		client_config_free(config);
	config = loaded;
	memset(seats, 0, sizeof(seats));
	seats[PRODUCER_FAST].producer = fast;
}

/* Reads the settings and the file, and returns whether that replaced the clients. A bad file keeps them. */
bool
producer_configure(void)
{
	ClientConfig *loaded = nullptr;
	Producer *fast = nullptr;

	if (!load_config(&loaded))
		return false;
	if (loaded == nullptr)
	{
		adopt_config(nullptr, nullptr);
		report_config_error("outbox.bootstrap_servers is not set");
		return true;
	}
	if (client_config_equal(config, loaded))
		report_config_error(nullptr);
	else
		fast = create(loaded, PRODUCER_FAST, "");
	if (fast == nullptr)
	{
		client_config_free(loaded);
		return false;
	}
	adopt_config(loaded, fast);
	report_config_error(nullptr);
	return true;
}

bool
producer_is_configured(void)
{
	return config != nullptr;
}

static void
delay_rebuild(Seat *seat)
{
	seat->rebuild_at = timer_now + seat->rebuild_delay;
	seat->rebuild_delay = Min(Max(2 * seat->rebuild_delay, FIRST_REBUILD_DELAY_MS), LONGEST_REBUILD_DELAY_MS);
	timer_wake_at(seat->rebuild_at);
}

/* NULL while none can be had. */
Producer *
producer_get(ProducerRole role)
{
	Seat *seat = &seats[role];

	if (seat->producer == nullptr && config != nullptr && timer_due(seat->rebuild_at))
	{
		seat->producer = create(config, role, seat->transactional_id);
		if (seat->producer == nullptr)
			delay_rebuild(seat);
	}
	return seat->producer;
}

Producer *
producer_get_transactional(ProducerRole role, const char *id)
{
	Seat *seat = &seats[role];

	if (seat->producer != nullptr && strcmp(seat->transactional_id, id) != 0)
		producer_retire(seat->producer);
	strlcpy(seat->transactional_id, id, sizeof(seat->transactional_id));
	return producer_get(role);
}

/* NULL if the client refuses the name. */
rd_kafka_topic_t *
producer_topic(Producer *producer, const char *name, TopicHandle *cached)
{
	if (cached->serial == producer->serial)
		return cached->handle;
	cached->handle = rd_kafka_topic_new(producer->client, name, nullptr);
	if (cached->handle == nullptr)
		return nullptr;
	cached->serial = producer->serial;
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	producer->topic_handles = lappend(producer->topic_handles, cached->handle);
	MemoryContextSwitchTo(caller);
	return cached->handle;
}

/* Its queue is not purged: a record in flight could then overtake one that awaits a retry. */
void
producer_retire(Producer *producer)
{
	Seat *seat = &seats[producer->role];

	producer->abandon_at =
		Min(producer->abandon_at, timer_now + (producer->transactional ? 0 : RETIREMENT_MS));
	if (producer->retired)
		return;
	producer->retired = true;
	producer_expect_answer(producer);
	timer_run_again();
	if (seat->producer != producer)
		return;
	seat->producer = nullptr;
	if (producer->answered)
		seat->rebuild_delay = 0;
	delay_rebuild(seat);
}

void
producer_retire_all(bool abandon)
{
	for (int role = 0; role < PRODUCER_ROLES; role++)
		if (seats[role].producer != nullptr)
			producer_retire(seats[role].producer);
	ListCell *cell;
	if (abandon)
		foreach(cell, producers)
			((Producer *) lfirst(cell))->abandon_at = timer_now;
}

/* To give up on such a producer would repeat records that Kafka is about to acknowledge. */
bool
producer_any_awaits_answers(void)
{
	ListCell *cell;

	foreach(cell, producers)
	{
		const Producer *producer = lfirst(cell);

		if (producer->flights > 0 && !producer_is_abandoned(producer) && !timer_due(producer->silent_at))
			return true;
	}
	return false;
}

static void
handle_error(Producer *producer, rd_kafka_event_t *event, ClientErrorHandler on_error)
{
	rd_kafka_resp_err_t code = rd_kafka_event_error(event);

	producer->halted |= rd_kafka_event_error_is_fatal(event);
	if (producer->retired)
		return;
	char text[ERROR_TEXT_SIZE];
	strlcpy(text, rd_kafka_event_error_string(event), sizeof(text));
	if (rd_kafka_event_error_is_fatal(event))
	{
		code = rd_kafka_fatal_error(producer->client, text, sizeof(text));
		producer_retire(producer);
	}
	client_config_redact(config, text);
	client_security_explain(text, sizeof(text));
	on_error(code, text);
}

static void
refresh_token(Producer *producer, ClientErrorHandler on_error)
{
	char error[ERROR_TEXT_SIZE];

	if (!producer->retired && !client_config_refresh_token(config, producer->client, error, sizeof(error)))
		on_error(RD_KAFKA_RESP_ERR__AUTHENTICATION, error);
}

/* Requests that fail after the halt go back into its queue, where they would wait for ever. */
static void
purge_if_halted(Producer *producer)
{
	if (!producer->halted || producer->flights == 0 || !timer_due(producer->purged_at + PURGE_SPACING_MS))
		return;
	rd_kafka_purge(producer->client, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_NON_BLOCKING);
	producer->purged_at = timer_now;
	timer_wake_at(timer_now + PURGE_SPACING_MS);
}

static void
poll_events(Producer *producer, DeliveryHandler on_delivery, ClientErrorHandler on_error)
{
	rd_kafka_event_t *event;

	while ((event = rd_kafka_queue_poll(producer->events, 0)) != nullptr)
	{
		const rd_kafka_message_t *message;

		switch (rd_kafka_event_type(event))
		{
			case RD_KAFKA_EVENT_DR:
				producer_expect_answer(producer);
				while ((message = rd_kafka_event_message_next(event)) != nullptr)
					on_delivery(message->_private, message->err);
				break;
			case RD_KAFKA_EVENT_ERROR:
				handle_error(producer, event, on_error);
				break;
			case RD_KAFKA_EVENT_OAUTHBEARER_TOKEN_REFRESH:
				refresh_token(producer, on_error);
				break;
			default:
				break;
		}
		rd_kafka_event_destroy(event);
	}
	purge_if_halted(producer);
}

void
producer_poll_all(DeliveryHandler on_delivery, ClientErrorHandler on_error)
{
	ListCell *cell;

	foreach(cell, producers)
		if (!producer_is_abandoned(lfirst(cell)))
			poll_events(lfirst(cell), on_delivery, on_error);
}

static void *
destroy_client(void *client)
{
	rd_kafka_destroy_flags(client, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
	return nullptr;
}

/* In a thread, since a client that is resolving a name takes as long as that does. */
static bool
destroy(Producer *producer)
{
	producer->abandon_at = timer_now;
	ListCell *cell;
	foreach(cell, producer->topic_handles)
		rd_kafka_topic_destroy(lfirst(cell));
	list_free(producer->topic_handles);
	producer->topic_handles = NIL;
	if (producer->events != nullptr)
	{
		rd_kafka_queue_io_event_enable(producer->events, -1, nullptr, 0);
		rd_kafka_queue_destroy(producer->events);
	}
	producer->events = nullptr;
	return wakeup_start_thread(destroy_client, producer->client);
}

void
producer_destroy_unused(void)
{
	ListCell *cell;

	foreach(cell, producers)
	{
		Producer *producer = lfirst(cell);

		if (producer->retired && producer->flights == 0 && producer->users == 0 && destroy(producer))
		{
			producers = foreach_delete_current(producers, cell);
			pfree(producer);
		}
	}
}
