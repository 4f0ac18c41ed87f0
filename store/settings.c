#include "compat.h"

#include <limits.h>

#include "store/settings.h"

constexpr int SECONDS_PER_DAY = 24 * 60 * 60;

Settings settings;

static const struct config_enum_entry deliveries[] = {{"at_least_once", DELIVERY_AT_LEAST_ONCE, false},
													  {"exactly_once", DELIVERY_EXACTLY_ONCE, false},
													  {nullptr, 0, false}};

static void
define_text(const char *name, const char *meaning, char **value)
{
	DefineCustomStringVariable(name, meaning, nullptr, value, "", PGC_SUSET, 0, nullptr, nullptr, nullptr);
}

static void
define_number(const char *name, const char *meaning, int *value, int initial, int most, int unit)
{
	DefineCustomIntVariable(name, meaning, nullptr, value, initial, 1, most, PGC_SUSET, unit, nullptr,
							nullptr, nullptr);
}

void
settings_define(void)
{
	define_text("outbox.bootstrap_servers", "Kafka brokers, as a list of host:port.",
				&settings.bootstrap_servers);
	define_text("outbox.kafka_config_file", "File of librdkafka properties, for TLS, SASL and tuning.",
				&settings.kafka_config_file);
	define_text("outbox.schema_registry_url", "Confluent-compatible schema registry, for Avro.",
				&settings.schema_registry_url);
	DefineCustomEnumVariable("outbox.delivery", "How often a read_committed consumer may see an event.",
							 nullptr, &settings.delivery, DELIVERY_AT_LEAST_ONCE, deliveries, PGC_SUSET, 0,
							 nullptr, nullptr, nullptr);
	define_number("outbox.max_attempts", "Refusals after which an event counts as failed.",
				  &settings.max_attempts, 5, INT_MAX, 0);
	define_number("outbox.retry_backoff", "Wait after an event's first refusal; it doubles with each.",
				  &settings.retry_backoff, 1000, INT_MAX, GUC_UNIT_MS);
	define_number("outbox.retry_backoff_max", "Longest wait between an event's attempts.",
				  &settings.retry_backoff_max, 16000, INT_MAX, GUC_UNIT_MS);
	define_number("outbox.max_event_size", "Largest record that outbox.emit() accepts.",
				  &settings.max_event_size, 1000000, LARGEST_EVENT_SIZE, GUC_UNIT_BYTE);
	define_number("outbox.retention", "Least time that published and discarded events stay.",
				  &settings.retention, SECONDS_PER_DAY, INT_MAX, GUC_UNIT_S);
	define_number("outbox.inbox_retention", "Least time that claims stay.", &settings.inbox_retention,
				  7 * SECONDS_PER_DAY, INT_MAX, GUC_UNIT_S);
	DefineCustomIntVariable("outbox.max_consumers", "Most databases that consume at once; more take turns.",
							"0 means a third of the worker slots that the launchers leave.",
							&settings.max_consumers, 0, 0, 1024, PGC_SIGHUP, 0, nullptr, nullptr, nullptr);
	DefineCustomIntVariable("outbox.max_relays", "Most databases that publish at once; more take turns.",
							"0 means half of the worker slots that the launchers leave.",
							&settings.max_relays, 0, 0, 1024, PGC_SIGHUP, 0, nullptr, nullptr, nullptr);
}

/* One that only the library sets, and that pg_settings does not list. */
void
settings_define_internal(const char *name, const char *meaning, char **value, const char *initial)
{
	DefineCustomStringVariable(name, meaning, nullptr, value, initial, PGC_INTERNAL,
							   GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE, nullptr, nullptr,
							   nullptr);
}
