/* Client errors only raise a doubt, since most concern one broker. A request for metadata decides. */
#include "compat.h"

#include "bgworker/kafka/health.h"
#include "bgworker/kafka/lookup.h"
#include "bgworker/process/process.h"
#include "bgworker/process/report.h"

constexpr int PING_SPACING_MS = 250;
constexpr int LONGEST_PING_SPACING_MS = 2000;
constexpr int RECHECK_MS = 10;
constexpr int IDLE_PING_MS = 60000;
constexpr int REBUILD_AFTER_MS = 30000;
/* librdkafka repeats an error only every 30 seconds. */
constexpr int LOGIN_ERROR_LASTS_MS = 35000;
constexpr int DENIAL_LASTS_MS = 5000;

static Lookup ping;
static bool doubted = true;
static Millis ping_spacing = PING_SPACING_MS;
static Millis ping_ended_at;
static uint64 probe_asked; /* as of the running ping's start */

static Millis up_since;
static Millis answered_at;
static Millis rebuild_at = NEVER;

static char last_error[ERROR_TEXT_SIZE];
static Millis login_failed_at;
static Millis denied_at; /* the brokers answer, but let this login write nothing */

bool
health_is_up(void)
{
	return report_current_state() == RELAY_RUNNING;
}

bool
health_is_checking(void)
{
	return ping.producer != nullptr;
}

void
health_doubt(void)
{
	doubted = true;
	if (!health_is_checking())
		timer_wake_at(Max(ping_ended_at + ping_spacing, timer_now + RECHECK_MS));
}

static bool
is_fenced(void)
{
	return report_current_state() == RELAY_FENCED;
}

static void
declare_up(void)
{
	if (is_fenced())
		return;
	if (!health_is_up())
	{
		up_since = timer_now;
		timer_run_again();
	}
	ping_spacing = PING_SPACING_MS;
	rebuild_at = NEVER;
	login_failed_at = 0;
	last_error[0] = '\0';
	report_state(RELAY_RUNNING, nullptr);
}

static void
declare_down(const char *fallback_error)
{
	bool login = login_failed_at + LOGIN_ERROR_LASTS_MS > timer_now;

	if (is_fenced())
		return;
	report_state(login ? RELAY_AUTH_FAILED : RELAY_BROKER_UNAVAILABLE,
				 last_error[0] != '\0' ? last_error : fallback_error);
	ping_spacing = Min(2 * ping_spacing, LONGEST_PING_SPACING_MS);
	rebuild_at = Min(rebuild_at, timer_now + REBUILD_AFTER_MS);
	health_doubt();
}

void
health_note_answer(void)
{
	answered_at = timer_now;
	denied_at = 0;
	if (!health_is_up() && producer_is_configured())
		declare_up();
}

static bool
is_login_error(rd_kafka_resp_err_t code, const char *text)
{
	/* Under TLS 1.3 a refused certificate shows only after the handshake, as a transport error. */
	return code == RD_KAFKA_RESP_ERR__AUTHENTICATION ||
		   code == RD_KAFKA_RESP_ERR_SASL_AUTHENTICATION_FAILED ||
		   code == RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED || strstr(text, "certificate") != nullptr;
}

void
health_note_error(rd_kafka_resp_err_t code, const char *text)
{
	bool login = is_login_error(code, text);

	health_doubt();
	if (login)
		login_failed_at = timer_now;
	if (login ||
		(code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN && login_failed_at + LOGIN_ERROR_LASTS_MS <= timer_now))
		strlcpy(last_error, text, sizeof(last_error));
	if (code == RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED)
	{
		denied_at = timer_now;
		declare_down(text);
	}
}

/* For how long after `since` the cluster is known to have been answering. */
Millis
health_time_alive_since(Millis since)
{
	return health_is_up() ? answered_at - Max(since, up_since) : 0;
}

/* outbox.check() asks only the relay. */
static bool
is_probed(uint64 asked)
{
	return !process_is_consumer() && asked != pg_atomic_read_u64(&shared_own_database()->probe_answered);
}

static void
answer_probe(uint64 asked)
{
	if (is_probed(asked))
		pg_atomic_write_u64(&shared_own_database()->probe_answered, asked);
}

static void
judge_ping(void)
{
	ping_ended_at = timer_now;
	if (ping.error == RD_KAFKA_RESP_ERR__DESTROY)
	{
		health_doubt();
		return;
	}
	if (ping.error == RD_KAFKA_RESP_ERR_NO_ERROR && denied_at + DENIAL_LASTS_MS <= timer_now)
	{
		answered_at = Max(answered_at, ping.started_at);
		declare_up();
	}
	else if (answered_at < ping.started_at)
		declare_down(
			psprintf("no broker answered (%s): it is down, or the port is not Kafka's or needs TLS or SASL",
					 rd_kafka_err2str(ping.error)));
	answer_probe(probe_asked);
}

static void
start_ping_if_due(void)
{
	Database *database = shared_own_database();
	uint64 asked = shared_read(database, SIGNAL_PROBE);

	if (!is_probed(asked) &&
		!timer_due(doubted ? ping_ended_at + ping_spacing : Max(ping_ended_at, answered_at) + IDLE_PING_MS))
		return;
	if (lookup_start(&ping, nullptr))
	{
		probe_asked = asked;
		doubted = false;
	}
}

void
health_tend(void)
{
	Database *database = shared_own_database();

	if (lookup_finish(&ping))
		judge_ping();
	if (!producer_is_configured())
	{
		report_state(RELAY_NOT_CONFIGURED, nullptr);
		answer_probe(shared_read(database, SIGNAL_PROBE));
		return;
	}
	if (report_current_state() == RELAY_STOPPED || report_current_state() == RELAY_NOT_CONFIGURED)
	{
		declare_up();
		doubted = true;
	}
	if (health_is_checking())
		return;
	/* A new client starts over from the bootstrap list, in case the brokers have moved. */
	if (timer_due(rebuild_at))
	{
		producer_retire_all(false);
		rebuild_at = timer_now + REBUILD_AFTER_MS;
	}
	start_ping_if_due();
}
