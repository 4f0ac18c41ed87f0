#include "compat.h"

#include "pgstat.h"

#include "bgworker/process/process.h"
#include "bgworker/process/report.h"

static RelayReport report;
static char broker_error[ERROR_TEXT_SIZE];
static char step_error[ERROR_TEXT_SIZE];
static char transaction_error[ERROR_TEXT_SIZE];
static RelayState transaction_state;

static void
publish(void)
{
	Database *database = shared_own_database();
	RelayReport shown = report;

	strlcpy(shown.last_error, step_error[0] != '\0' ? step_error : broker_error, ERROR_TEXT_SIZE);
	if (shown.state == RELAY_RUNNING && transaction_error[0] != '\0')
	{
		shown.state = transaction_state;
		strlcpy(shown.last_error, transaction_error, ERROR_TEXT_SIZE);
	}
	SpinLockAcquire(&database->mutex);
	database->posts[process_kind()].report = shown;
	SpinLockRelease(&database->mutex);
}

/* A broker's text is in no known encoding, and must not start a log line of its own. */
void
report_make_printable(char *text)
{
	for (; *text != '\0'; text++)
		if (*text < ' ' || *text > '~')
			*text = '?';
}

/* True if that changed the text. */
static bool
replace_text(char *text, const char *replacement)
{
	char printable[ERROR_TEXT_SIZE];

	strlcpy(printable, replacement != nullptr ? replacement : "", ERROR_TEXT_SIZE);
	report_make_printable(printable);
	if (strcmp(text, printable) == 0)
		return false;
	strlcpy(text, printable, ERROR_TEXT_SIZE);
	return true;
}

/* Goes on from the last turn's report, so that taking turns logs no change of state. */
void
report_begin(void)
{
	report = shared_post(shared_own_database(), process_kind()).report;
	report.stalled_partitions = 0;
	if (report.state == RELAY_BROKER_UNAVAILABLE || report.state == RELAY_AUTH_FAILED)
		strlcpy(broker_error, report.last_error, ERROR_TEXT_SIZE);
	report_lift_fence();
	publish();
}

RelayState
report_current_state(void)
{
	return report.state;
}

static void
log_new_state(RelayState old)
{
	if (report.state == RELAY_BROKER_UNAVAILABLE)
		ereport(
			WARNING, errcode(ERRCODE_CONNECTION_FAILURE),
			errmsg("%s of database %u cannot reach Kafka: %s", process_name(), MyDatabaseId, broker_error),
			errhint("Events wait, and it keeps trying. See outbox.check()."));
	else if (report.state == RELAY_AUTH_FAILED)
		ereport(WARNING, errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
				errmsg("%s of database %u cannot log in to Kafka: %s", process_name(), MyDatabaseId,
					   broker_error),
				errhint("Mend outbox.kafka_config_file and run SELECT pg_reload_conf()."));
	else if (report.state == RELAY_FENCED)
		ereport(WARNING,
				errmsg("%s of database %u has stopped: %s", process_name(), MyDatabaseId, broker_error));
	else if (report.state == RELAY_RUNNING && (old == RELAY_BROKER_UNAVAILABLE || old == RELAY_AUTH_FAILED))
		ereport(LOG, errmsg("%s of database %u reaches Kafka again", process_name(), MyDatabaseId));
}

void
report_state(RelayState state, const char *error)
{
	RelayState old = report.state;

	if (!replace_text(broker_error, error) && state == old)
		return;
	report.state = state;
	if (state != old)
		log_new_state(old);
	publish();
}

void
report_config_error(const char *error)
{
	if (!replace_text(report.config_error, error))
		return;
	if (error != nullptr)
		ereport(report.state == RELAY_STOPPED ? LOG : WARNING, errcode(ERRCODE_CONFIG_FILE_ERROR),
				errmsg("%s of database %u: %s", process_name(), MyDatabaseId, report.config_error));
	publish();
}

void
report_step_error(const char *error)
{
	if (!replace_text(step_error, error))
		return;
	if (error != nullptr)
		ereport(WARNING, errmsg("%s of database %u %s", process_name(), MyDatabaseId, step_error),
				errhint("Events wait, and it keeps trying."));
	publish();
}

/* The brokers answer, but no transaction commits. Sessions then see this state. */
void
report_transaction_error(RelayState state, const char *error)
{
	bool was_failing = transaction_error[0] != '\0';

	if (!replace_text(transaction_error, error))
		return;
	transaction_state = state;
	if (!was_failing)
		ereport(WARNING, errmsg("%s of database %u: %s", process_name(), MyDatabaseId, transaction_error));
	publish();
}

void
report_lift_fence(void)
{
	if (report.state == RELAY_FENCED)
		report_state(RELAY_STOPPED, nullptr);
}

void
report_stalled_partitions(int count)
{
	if (count == report.stalled_partitions)
		return;
	report.stalled_partitions = count;
	publish();
}

/* For pg_stat_activity. `activity` must be a constant; NULL means idle. */
void
report_activity(const char *activity)
{
	static const char *shown = "";

	if (activity != shown)
		pgstat_report_activity(activity != nullptr ? STATE_RUNNING : STATE_IDLE,
							   activity != nullptr ? activity : "waiting for events");
	shown = activity;
}
