#include "compat.h"

#include <fnmatch.h>

#include "bgworker/kafka/client_properties.h"
#include "bgworker/kafka/oauth_token.h"
#include "format/properties.h"

constexpr int VALUE_SIZE = 64;
constexpr char LARGEST_INT[] = "2147483647";

constexpr char NEVER_LOST[] =
	"the relay waits for all replicas and retries without end, so that no event is lost";
constexpr char IN_ORDER[] = "the relay sets it to keep events in order";
constexpr char AS_JAVA[] = "keys are placed as the Java client places them";
constexpr char OWN_WINDOW[] = "the relay bounds its own memory";
constexpr char OWN_USE[] = "the relay depends on its own value";
constexpr char RUNS_CODE[] = "it would run other code inside the database server";
constexpr char KERBEROS[] = "Kerberos takes its keytab from KRB5_CLIENT_KTNAME in the server's environment";

typedef struct Pair
{
	const char *name;
	const char *text;
} Pair;

static const Pair defaults[] = {
	{"client.id", "outbox"},
	{"linger.ms", "0"},
	{"socket.nagle.disable", "true"},
	{"socket.keepalive.enable", "true"},
	{"reconnect.backoff.max.ms", "1000"},
	{"retry.backoff.ms", "20"},
	{"enable.ssl.certificate.verification", "true"},
	{"ssl.endpoint.identification.algorithm", "https"},
};

/* A file may repeat these values, under any alias, and may not change them. */
static const struct
{
	const char *name;
	const char *value; /* NULL for librdkafka's default */
	const char *reason;
} fixed[] = {
	{"enable.idempotence", "true", IN_ORDER},
	{"queuing.strategy", nullptr, IN_ORDER},
	{"acks", "all", NEVER_LOST},
	{"message.timeout.ms", "0", NEVER_LOST},
	{"retries", LARGEST_INT, NEVER_LOST},
	{"partitioner", "murmur2_random", AS_JAVA},
	{"message.max.bytes", "100000000", "outbox.max_event_size limits events, and batch.size limits batches"},
	{"queue.buffering.max.messages", LARGEST_INT, OWN_WINDOW},
	{"queue.buffering.max.kbytes", LARGEST_INT, OWN_WINDOW},
	{"delivery.report.only.error", "false", OWN_USE},
	{"api.version.request", nullptr, OWN_USE},
	{"enabled_events", nullptr, OWN_USE},
	{"enable_sasl_queue", nullptr, OWN_USE},
	{"internal.termination.signal", nullptr, OWN_USE},
	{"log_level", "0", OWN_USE},
	{"sasl.kerberos.min.time.before.relogin", "0", KERBEROS}, /* otherwise a thread runs kinit in a shell */
};

static const Pair aliases[] = {
	{"metadata.broker.list", BROKERS_PROPERTY},
	{"sasl.mechanisms", "sasl.mechanism"},
};

/* Patterns for what means nothing to this producer: Java's, a consumer's, a registry's, or logging. */
static const char *const ignored[] = {
	"*.serializer",
	"*.deserializer",
	"*.converter",
	"*.converter.*",
	"*schema.registry.*",
	"basic.auth.*",
	"bearer.auth.*",
	"auto.register.schemas",
	"use.latest.version",
	"specific.avro.reader",
	"client.dns.lookup",
	"buffer.memory",
	"max.block.ms",
	"max.request.size",
	"send.buffer.bytes",
	"receive.buffer.bytes",
	"default.api.timeout.ms",
	"metadata.max.idle.ms",
	"metric.reporters",
	"metrics.*",
	"interceptor.classes",
	"application.id",
	"replication.factor",
	"ssl.protocol",
	"ssl.enabled.protocols",
	"ssl.*store.type",
	"ssl.truststore.password",
	"group.*",
	"session.timeout.ms",
	"heartbeat.interval.ms",
	"max.poll.*",
	"fetch.*",
	"max.partition.fetch.bytes",
	"auto.offset.reset",
	"auto.commit.*",
	"enable.auto.*",
	"isolation.level",
	"partition.assignment.strategy",
	"log_level",
	"log.*",
	"statistics.interval.ms",
};

/* Patterns that never reach librdkafka, which acts on some as soon as they are set. */
static const Pair refused[] = {
	{"sasl.jaas.config", "it is Java's; give the login as sasl.username and sasl.password"},
	{"sasl.*.class", "it is Java's; for OAUTHBEARER, set " OAUTH_TOKEN_FILE},
	{"ssl.truststore.location",
	 "it is Java's; export the certificates with keytool -list -rfc and name that file in ssl.ca.location"},
	{"ssl.truststore.certificates", "it is Java's; use ssl.ca.pem"},
	{"ssl.keystore.certificate.chain", "it is Java's; use ssl.certificate.pem"},
	{"ssl.keystore.key", "it is Java's; use ssl.key.pem"},
	{"partitioner.*", AS_JAVA},
	{"transactional.id", "the relay does not share a transactional id"},
	{"topic.blacklist", "events for those topics could never be sent"},
	{"plugin.library.paths", RUNS_CODE},
	{"ssl.engine.*", RUNS_CODE},
	{"ssl.providers", RUNS_CODE},
	{"ut_*", RUNS_CODE},
	{"sasl.kerberos.kinit.cmd", KERBEROS},
	{"sasl.kerberos.keytab", KERBEROS},
	{"test.mock.*", "a mock broker acknowledges events and keeps none"},
	{"debug", "debug output can show secrets; outbox.check() tests the connection"},
};

static bool
matches(const char *pattern, const char *text)
{
	return fnmatch(pattern, text, 0) == 0;
}

static rd_kafka_conf_res_t
set(rd_kafka_conf_t *conf, const char *name, const char *value)
{
	return rd_kafka_conf_set(conf, name, value, nullptr, 0);
}

static char *
get(const rd_kafka_conf_t *conf, const char *name, char value[VALUE_SIZE])
{
	size_t size = VALUE_SIZE;

	if (rd_kafka_conf_get(conf, name, value, &size) != RD_KAFKA_CONF_OK)
		value[0] = '\0';
	return value;
}

static void
discard_log(const rd_kafka_t *client, int level, const char *facility, const char *text)
{
}

/* Our low ceiling must not make a longer first wait an error. */
static void
raise_backoff_ceiling(rd_kafka_conf_t *conf)
{
	char first[VALUE_SIZE];
	char ceiling[VALUE_SIZE];

	if (strtol(get(conf, "reconnect.backoff.ms", first), nullptr, 10) >
		strtol(get(conf, "reconnect.backoff.max.ms", ceiling), nullptr, 10))
		set(conf, "reconnect.backoff.max.ms", first);
}

static bool
is_ours(const char *name)
{
	return strcmp(name, OAUTH_TOKEN_FILE) == 0 || strcmp(name, OAUTH_EXTENSIONS) == 0 ||
		   strcmp(name, BROKERS_PROPERTY) == 0;
}

rd_kafka_conf_t *
client_properties_apply(const List *accepted)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_new();

	for (size_t i = 0; i < lengthof(defaults); i++)
		set(conf, defaults[i].name, defaults[i].text);
	ListCell *cell;
	foreach(cell, accepted)
	{
		const Property *property = lfirst(cell);

		if (!is_ours(property->name))
			set(conf, property->name, property->value);
	}
	for (size_t i = 0; i < lengthof(fixed); i++)
		if (fixed[i].value != nullptr)
			set(conf, fixed[i].name, fixed[i].value);
	raise_backoff_ceiling(conf);

	/* Fatal errors are logged at any level, and from librdkafka's own threads. */
	rd_kafka_conf_set_log_cb(conf, discard_log);
	return conf;
}

static void refuse(const Property *property, const char *format, ...) pg_attribute_printf(2, 3);

static void
refuse(const Property *property, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	char advice[256];
	vsnprintf(advice, sizeof(advice), format, arguments);
	va_end(arguments);
	properties_refuse(property->file, property->line, advice);
}

/* The tail of a wrapped base64 secret also reads as name=value, so only plausible names are shown. */
static const char *
shown_name(const Property *property)
{
	const char *name = property->name;
	size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz._");

	if (name[length] == '\0' && length < VALUE_SIZE && strchr(name, '.') != nullptr)
		return name;
	return "this property";
}

/* librdkafka reads "1MB" and "1,000" as 1, and "010" as 8. */
static bool
is_misread_number(const char *written, const char *understood)
{
	char *end;
	double number = strtod(understood, &end);

	if (*understood == '\0' || *end != '\0' || strspn(written, "0123456789") == 0 ||
		strncmp(written, understood, VALUE_SIZE - 1) == 0)
		return false;
	return strtod(written, &end) != number || *end != '\0';
}

/* Sets the property on a scratch configuration, so that librdkafka resolves aliases and spellings. */
static void
check_with_library(const Property *property)
{
	rd_kafka_conf_t *before = client_properties_apply(NIL);
	rd_kafka_conf_t *after = client_properties_apply(NIL);
	char error[256] = "";
	rd_kafka_conf_res_t result =
		rd_kafka_conf_set(after, property->name, property->value, error, sizeof(error));
	const char *reason = nullptr;
	char ours[VALUE_SIZE];
	char theirs[VALUE_SIZE];

	for (size_t i = 0; i < lengthof(fixed); i++)
		if (strcmp(get(before, fixed[i].name, ours), get(after, fixed[i].name, theirs)) != 0)
			reason = fixed[i].reason;
	get(after, property->name, theirs);
	rd_kafka_conf_destroy(before);
	rd_kafka_conf_destroy(after);

	if (result == RD_KAFKA_CONF_UNKNOWN)
		refuse(property, "librdkafka %s does not know %s; correct the name or remove the line",
			   rd_kafka_version_str(), shown_name(property));
	if (result != RD_KAFKA_CONF_OK &&
		(matches("*not supported in this build*", error) || matches("Unsupported*", error)))
		refuse(
			property,
			"this build of librdkafka does not support %s as given; remove the line or install another build",
			property->name);
	if (result != RD_KAFKA_CONF_OK)
		refuse(property, "the value of %s is not valid; librdkafka's CONFIGURATION.md lists those that are",
			   property->name);
	if (reason != nullptr)
		refuse(property, "remove %s: %s", property->name, reason);
	if (is_misread_number(property->value, theirs))
		refuse(property, "write %s as a plain number, with no unit, separator or comment", property->name);
}

static void
check_value(const Property *property)
{
	const char *value = property->value;

	if (*value == '\0' && strcmp(property->name, "ssl.endpoint.identification.algorithm") == 0)
		refuse(property, "write %s=none to skip the check of host names", property->name);
	if (*value == '\0')
		refuse(property, "%s has no value; give one or remove the line", shown_name(property));
	if (properties_is_quoted(value))
		refuse(property, "remove the quotes round the value of %s", shown_name(property));
	if (properties_is_placeholder(value))
		refuse(property, "replace the placeholder in %s with the real value", shown_name(property));
}

/* Returns false for a property that has no effect. */
static bool
check(const Property *property)
{
	for (size_t i = 0; i < lengthof(ignored); i++)
		if (matches(ignored[i], property->name))
			return false;
	for (size_t i = 0; i < lengthof(refused); i++)
		if (matches(refused[i].name, property->name))
			refuse(property, "remove %.64s: %s", property->name, refused[i].text);
	if (strcmp(property->name, "enable.gapless.guarantee") == 0)
	{
		if (pg_strcasecmp(property->value, "true") != 0)
			refuse(property, "remove %s: %s", property->name, IN_ORDER);
		return false;
	}
	check_value(property);
	if (!is_ours(property->name))
		check_with_library(property);
	return true;
}

/* PEM text needs line breaks, which a properties file writes as \n. */
static void
unescape_newlines(char *value)
{
	char *to = value;

	for (const char *from = value; *from != '\0'; from++)
	{
		if (from[0] == '\\' && from[1] == 'n')
		{
			*to++ = '\n';
			from++;
		}
		else
			*to++ = *from;
	}
	*to = '\0';
}

List *
client_properties_accept(const List *properties)
{
	List *accepted = NIL;
	ListCell *cell;

	foreach(cell, properties)
	{
		Property *property = lfirst(cell);

		for (size_t i = 0; i < lengthof(aliases); i++)
			if (strcmp(property->name, aliases[i].name) == 0)
				property->name = pstrdup(aliases[i].text);
		if (matches("*.pem", property->name))
			unescape_newlines(property->value);
		if (check(property))
			accepted = lappend(accepted, property);
	}
	return accepted;
}
