#include "compat.h"

#include "bgworker/exactly_once/round_trouble.h"
#include "bgworker/kafka/health.h"
#include "bgworker/process/report.h"

constexpr int FAILURES_WORTH_REPORTING = 3;
constexpr int DELAY_WHILE_FAILING_MS = 1000;
/* One alone can be a late request of our own. */
constexpr int FENCINGS_THAT_PROVE_A_RIVAL = 3;
constexpr int FENCINGS_COUNT_FOR_MS = 60000;

static int failures;
static int fencings;
static Millis first_fenced_at;

static bool
is_denial(rd_kafka_resp_err_t error)
{
	return error == RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED ||
		   error == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED ||
		   error == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
}

void
round_trouble_note_fenced(Millis opened_at)
{
	/* The brokers also fence a producer whose transaction has timed out. */
	if (timer_now - opened_at >= TRANSACTION_TIMEOUT_MS)
		return;
	if (first_fenced_at + FENCINGS_COUNT_FOR_MS < timer_now)
	{
		first_fenced_at = timer_now;
		fencings = 0;
	}
	if (++fencings < FENCINGS_THAT_PROVE_A_RIVAL)
		return;
	fencings = 0;
	report_state(RELAY_FENCED, "fenced: another server publishes from a physical copy of this database; "
							   "stop one of them, then run SELECT pg_reload_conf() on the other");
}

/* Returns how long to wait before trying again. */
Millis
round_trouble_note(rd_kafka_resp_err_t error, const char *text)
{
	health_doubt();
	if (!health_is_up())
		return 0;
	if (is_denial(error))
		report_transaction_error(
			RELAY_AUTH_FAILED, psprintf("%s: exactly_once needs Write on the transactional ids outbox-*, and "
										"Read on the groups outbox-* and on the topics",
										rd_kafka_err2str(error)));
	else if (++failures >= FAILURES_WORTH_REPORTING)
		report_transaction_error(RELAY_BROKER_UNAVAILABLE,
								 psprintf("Kafka transactions keep failing: %s", text));
	else
		return 0;
	return DELAY_WHILE_FAILING_MS;
}

void
round_trouble_end(void)
{
	failures = 0;
	report_transaction_error(RELAY_RUNNING, nullptr);
}
