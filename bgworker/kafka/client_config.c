#include "compat.h"

#include "utils/memutils.h"

#include "bgworker/kafka/client_config.h"
#include "bgworker/kafka/client_properties.h"
#include "bgworker/kafka/client_security.h"
#include "bgworker/kafka/oauth_token.h"
#include "bgworker/kafka/small_file.h"
#include "bgworker/registry/client_registry.h"
#include "format/properties.h"
#include "store/settings.h"

#define BROKER_SEPARATORS ", "
#define BROKER_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:/[]%"

struct ClientConfig
{
	MemoryContext context;
	const char *brokers;
	List *written;
	List *properties; /* those that concern Kafka */
	uint64 files_hash;
	OauthToken token;
};

static List *
read_properties(const char *path)
{
	StringInfoData contents;
	const char *problem = small_file_read(path, &contents);

	if (problem != nullptr)
		properties_refuse(
			path, 0,
			psprintf("could not read it (%s); set outbox.kafka_config_file to a properties file "
					 "that the server's user can read",
					 problem));
	return properties_parse(path, contents.data, contents.len);
}

static bool
consists_of(const char *text, const char *characters)
{
	return text[strspn(text, characters)] == '\0';
}

static const char *
choose_brokers(const List *properties)
{
	const Property *property = properties_find(properties, BROKERS_PROPERTY);

	if (!consists_of(settings.bootstrap_servers, BROKER_SEPARATORS))
	{
		if (!consists_of(settings.bootstrap_servers, BROKER_CHARACTERS BROKER_SEPARATORS))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("outbox.bootstrap_servers is not valid; write it as host:port,host:port"));
		return pstrdup(settings.bootstrap_servers);
	}
	if (property != nullptr && !consists_of(property->value, BROKER_CHARACTERS BROKER_SEPARATORS))
		properties_refuse(property->file, property->line,
						  "write " BROKERS_PROPERTY " as host:port,host:port, with no backslash or comment");
	return property ? property->value : nullptr;
}

/* librdkafka silently drops a broker whose URL scheme is not the security protocol. */
static void
check_schemes(const char *brokers, const List *properties)
{
	const Property *property = properties_find(properties, "security.protocol");
	const char *protocol = property != nullptr ? property->value : "plaintext";

	for (const char *at = brokers; *at != '\0'; at += strspn(at, BROKER_SEPARATORS))
	{
		char *broker = pnstrdup(at, strcspn(at, BROKER_SEPARATORS));
		char *scheme_end = strstr(broker, "://");

		at += strlen(broker);
		if (scheme_end == nullptr)
			continue;
		*scheme_end = '\0';
		if (pg_strcasecmp(broker, protocol) != 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("a broker's address starts with \"%s://\"; write it as host:port, and set any "
						   "security.protocol in outbox.kafka_config_file",
						   broker));
	}
}

/* librdkafka's messages name a property, or a shorter alias of it in backquotes. */
static int
line_named_in(const List *properties, const char *error)
{
	size_t alias_length = error[0] == '`' ? strcspn(error + 1, "`") : 0;

	for (int i = list_length(properties) - 1; i >= 0; i--)
	{
		const Property *property = list_nth(properties, i);

		if (strstr(error, property->name) ||
			(alias_length > 0 && strncmp(property->name, error + 1, alias_length) == 0))
			return property->line;
	}
	return 0;
}

/*
 * Only creating a client shows a wrong key password or properties that contradict each other. This one
 * has no brokers and fetches no token, so it makes no network call.
 */
static void
try_client(const List *properties, const char *path)
{
	rd_kafka_conf_t *conf = client_properties_apply(properties);

	rd_kafka_conf_set(conf, "sasl.oauthbearer.method", "default", nullptr, 0);
	char error[512];
	rd_kafka_t *client = rd_kafka_new(RD_KAFKA_PRODUCER, conf, error, sizeof(error));
	if (client != nullptr)
	{
		rd_kafka_destroy(client);
		return;
	}
	rd_kafka_conf_destroy(conf);
	client_security_redact(properties, error);
	properties_refuse(path, line_named_in(properties, error),
					  psprintf("correct what librdkafka reports: %.200s", error));
}

static void
add_file(ClientConfig *config, const char *path)
{
	config->written = read_properties(path);
	config->properties = client_properties_accept(config->written);
	client_security_check(config->properties);
	config->files_hash = client_security_hash_files(config->properties);
	config->token = oauth_token_configure(config->properties);
	try_client(config->properties, path);
}

ClientConfig *
client_config_load(void)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "outbox client config", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	ClientConfig *config = palloc0(sizeof(ClientConfig));

	config->context = context;
	if (settings.kafka_config_file[0] != '\0')
		add_file(config, pstrdup(settings.kafka_config_file));
	config->brokers = choose_brokers(config->properties);
	if (config->brokers != nullptr)
		check_schemes(config->brokers, config->properties);
	MemoryContextSwitchTo(caller);
	client_registry_adopt(config->written);

	if (config->brokers == nullptr)
	{
		MemoryContextDelete(context);
		return nullptr;
	}
	MemoryContextSetParent(context, TopMemoryContext);
	return config;
}

void
client_config_free(ClientConfig *config)
{
	if (config != nullptr)
		MemoryContextDelete(config->context);
}

bool
client_config_equal(const ClientConfig *a, const ClientConfig *b)
{
	if (a == nullptr || b == nullptr)
		return a == b;
	if (strcmp(a->brokers, b->brokers) != 0 || a->files_hash != b->files_hash ||
		list_length(a->properties) != list_length(b->properties))
		return false;
	for (int i = 0; i < list_length(a->properties); i++)
	{
		const Property *left = list_nth(a->properties, i);
		const Property *right = list_nth(b->properties, i);

		if (strcmp(left->name, right->name) != 0 || strcmp(left->value, right->value) != 0)
			return false;
	}
	return true;
}

rd_kafka_conf_t *
client_config_build(const ClientConfig *config)
{
	rd_kafka_conf_t *conf = client_properties_apply(config->properties);

	rd_kafka_conf_set(conf, BROKERS_PROPERTY, config->brokers, nullptr, 0);
	return conf;
}

bool
client_config_refresh_token(const ClientConfig *config, rd_kafka_t *client, char *error, size_t error_size)
{
	return oauth_token_refresh(&config->token, client, error, error_size);
}

void
client_config_redact(const ClientConfig *config, char *text)
{
	if (config != nullptr)
		client_security_redact(config->properties, text);
}
