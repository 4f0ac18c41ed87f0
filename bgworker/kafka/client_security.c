#include "compat.h"

#include <fnmatch.h>
#include <librdkafka/rdkafka.h>
#include <sys/stat.h>

#include "common/hashfn.h"

#include "bgworker/kafka/client_security.h"
#include "bgworker/kafka/oauth_token.h"
#include "bgworker/kafka/small_file.h"
#include "format/properties.h"

constexpr char JKS_MAGIC[] = "\xFE\xED\xFE\xED";
constexpr int FIRST_WITH_CORRECT_SCRAM = 0x020601ff;

static const char *const secrets[] = {"*password", "*passphrase", "*secret", "*key.pem",
									  "sasl.oauthbearer.config"};
static const char *const need_tls[] = {"ssl.*.location", "ssl.*.pem"};
static const char *const need_sasl[] = {"sasl.username", "sasl.password", OAUTH_TOKEN_FILE};

static bool
is_one_of(const Property *property, const char *const *patterns, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (fnmatch(patterns[i], property->name, 0) == 0)
			return true;
	return false;
}

static bool
says(const Property *property, const char *value)
{
	return property != nullptr && pg_strcasecmp(property->value, value) == 0;
}

static void
refuse(const Property *property, const char *advice)
{
	properties_refuse(property->file, property->line, advice);
}

static void
check_password_login(const List *properties, const Property *mechanism)
{
	if (!properties_find(properties, "sasl.username") || !properties_find(properties, "sasl.password"))
		refuse(mechanism, "this mechanism needs a login; add sasl.username and sasl.password");
}

static void
check_token_login(const List *properties, const Property *mechanism)
{
	if (!properties_find(properties, OAUTH_TOKEN_FILE) &&
		!says(properties_find(properties, "sasl.oauthbearer.method"), "oidc") &&
		!says(properties_find(properties, "enable.sasl.oauthbearer.unsecure.jwt"), "true"))
		refuse(mechanism, "this mechanism needs a token; add " OAUTH_TOKEN_FILE);
}

static void
check_login(const List *properties, const Property *protocol)
{
	const Property *mechanism = properties_find(properties, "sasl.mechanism");

	/* librdkafka's default is Kerberos, which is seldom what is meant. */
	if (mechanism == nullptr)
		refuse(protocol, "add sasl.mechanism: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or GSSAPI");
	else if (strcmp(mechanism->value, "PLAIN") == 0 || strcmp(mechanism->value, "SCRAM-SHA-256") == 0 ||
			 strcmp(mechanism->value, "SCRAM-SHA-512") == 0)
		check_password_login(properties, mechanism);
	else if (strcmp(mechanism->value, "OAUTHBEARER") == 0)
		check_token_login(properties, mechanism);
	else if (strcmp(mechanism->value, "GSSAPI") != 0)
		refuse(mechanism,
			   "write sasl.mechanism as PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or GSSAPI");
}

void
client_security_check(const List *properties)
{
	const Property *protocol = properties_find(properties, "security.protocol");
	bool tls = says(protocol, "ssl") || says(protocol, "sasl_ssl");
	bool sasl = says(protocol, "sasl_plaintext") || says(protocol, "sasl_ssl");
	ListCell *cell;

	foreach(cell, properties)
	{
		const Property *property = lfirst(cell);

		if (!tls && is_one_of(property, need_tls, lengthof(need_tls)))
			refuse(property,
				   psprintf("%s has no effect without TLS; set security.protocol to SSL or SASL_SSL",
							property->name));
		if (!sasl && is_one_of(property, need_sasl, lengthof(need_sasl)))
			refuse(property, psprintf("%s has no effect without SASL; set security.protocol to SASL_SSL",
									  property->name));
	}
	if (sasl)
		check_login(properties, protocol);
}

static uint64
hash_file(const Property *property)
{
	bool authorities = fnmatch("*.ca.location", property->name, 0) == 0;

	/* Authorities may also be a directory, or "probe" for the system's. */
	if (authorities && strcmp(property->value, "probe") == 0)
		return 0;
	struct stat status;
	if (authorities && stat(property->value, &status) == 0 && S_ISDIR(status.st_mode))
		return (uint64) status.st_mtime;

	StringInfoData contents;
	const char *problem = small_file_read(property->value, &contents);
	if (problem != nullptr)
		properties_refuse(property->file, property->line,
						  psprintf("could not read %s (%s); name a file that the server's user can read",
								   property->name, problem));
	if (strncmp(contents.data, JKS_MAGIC, strlen(JKS_MAGIC)) == 0)
		refuse(property, psprintf("%s names a Java keystore; convert it with keytool, to PKCS12 for "
								  "ssl.keystore.location or to PEM for the others",
								  property->name));
	uint64 hash = hash_bytes_extended((unsigned char *) contents.data, contents.len, 0);
	pfree(contents.data);
	return hash;
}

uint64
client_security_hash_files(const List *properties)
{
	uint64 hash = 0;
	ListCell *cell;

	foreach(cell, properties)
	{
		const Property *property = lfirst(cell);

		if (fnmatch("*.location", property->name, 0) == 0 &&
			properties_find(properties, property->name) == property)
			hash = hash_combine64(hash, hash_file(property));
	}
	return hash;
}

void
client_security_redact(const List *properties, char *text)
{
	ListCell *cell;

	foreach(cell, properties)
	{
		const Property *property = lfirst(cell);
		size_t length = strlen(property->value);

		if (!is_one_of(property, secrets, lengthof(secrets)))
			continue;
		for (char *at = strstr(text, property->value); at != nullptr;
			 at = strstr(at + length, property->value))
			memset(at, '*', length);
	}
}

/* Adds the likely cause where librdkafka's words lead elsewhere. */
void
client_security_explain(char *text, size_t size)
{
	char *size_error = strstr(text, "Receive failed: Invalid response size");

	/* It takes any four bytes for a length, and advises raising the limit. */
	if (size_error != nullptr && strstr(text, "APIVERSION_QUERY") != nullptr)
		strlcpy(size_error,
				"the answer is not Kafka's: check the port, and whether it needs security.protocol=SSL",
				size - (size_error - text));
	if (strstr(text, "Idempotent producer not supported") != nullptr)
		strlcat(text, "; or the port is a controller's, not a broker's", size);
	if (strstr(text, "not valid in current SASL state") != nullptr)
		strlcat(text, "; this port takes no SASL: check it and security.protocol", size);
	/* Older clients send the nonce twice, which Kafka 4 reports as a wrong password. */
	if (rd_kafka_version() < FIRST_WITH_CORRECT_SCRAM && strstr(text, "SCRAM") != nullptr)
		snprintf(text + strlen(text), size - strlen(text),
				 "; SCRAM with Kafka 4 needs librdkafka 2.6.1 or later, and this is %s",
				 rd_kafka_version_str());
}
