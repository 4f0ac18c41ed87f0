#include "compat.h"

#include "bgworker/registry/client_registry.h"
#include "bgworker/registry/registry_connection.h"
#include "format/properties.h"

constexpr long CONNECT_TIMEOUT_MS = 5000;
constexpr long DEFAULT_TIMEOUT_MS = 10000;
constexpr long LONGEST_TIMEOUT_MS = 600000;
#define LOGIN "basic.auth.user.info"
#define TIMEOUT "request.timeout.ms"

static const struct
{
	const char *name;
	CURLoption option;
} tls_options[] = {
	{"ssl.truststore.location", CURLOPT_CAINFO},  {"ssl.ca.location", CURLOPT_CAINFO},
	{"ssl.keystore.location", CURLOPT_SSLCERT},	  {"ssl.certificate.location", CURLOPT_SSLCERT},
	{"ssl.key.location", CURLOPT_SSLKEY},		  {"ssl.key.password", CURLOPT_KEYPASSWD},
	{"ssl.keystore.password", CURLOPT_KEYPASSWD},
};

static bool
has_scheme(const char *url, const char *scheme)
{
	return pg_strncasecmp(url, scheme, strlen(scheme)) == 0;
}

static bool
says(const char *name, const char *value)
{
	return client_registry_get(name) != nullptr && pg_strcasecmp(client_registry_get(name), value) == 0;
}

/* No message repeats the URL, which may hold a password. */
const char *
registry_connection_url(const char *setting, unsigned int turn, char **url)
{
	const char *text = client_registry_urls(setting);
	List *urls = NIL;

	if (strchr(text, '@') != nullptr)
		return "its URL has a login in it; give that as " LOGIN " in outbox.kafka_config_file";
	char *rest;
	for (char *one = strtok_r(pstrdup(text), ", ", &rest); one; one = strtok_r(nullptr, ", ", &rest))
	{
		if (!(has_scheme(one, "http://") || has_scheme(one, "https://")) || strpbrk(one, "?#") != nullptr)
			return "its URL must have the form https://host:port or http://host:port, with an optional path";
		urls = lappend(urls, one);
	}
	if (urls == NIL)
		return "no URL is set; set outbox.schema_registry_url";
	*url = list_nth(urls, (int) (turn % list_length(urls)));
	for (size_t length = strlen(*url); (*url)[length - 1] == '/'; length--)
		(*url)[length - 1] = '\0';
	return nullptr;
}

static const char *
configure_login(CURL *curl)
{
	const char *login = client_registry_get(LOGIN);

	if (login == nullptr && says("basic.auth.credentials.source", "SASL_INHERIT"))
		return "SASL_INHERIT is not supported; give the login as " LOGIN;
	if (login == nullptr)
		return nullptr;
	if (properties_is_placeholder(login))
		return "replace the placeholder in " LOGIN " with the real value";
	if (strchr(login, ':') == nullptr || properties_is_quoted(login))
		return "write " LOGIN " as user:password, without quotes";
	curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BASIC);
	curl_easy_setopt(curl, CURLOPT_USERPWD, login);
	return nullptr;
}

/* libcurl verifies the certificate and the host name, and reads the files anew for each request. */
static const char *
configure_tls(CURL *curl, const char *url)
{
	for (size_t i = 0; i < lengthof(tls_options); i++)
	{
		const char *value = client_registry_get(tls_options[i].name);

		if (value != nullptr && !has_scheme(url, "https://"))
			return psprintf(REGISTRY_PREFIX "%s has no effect without TLS; use an https URL",
							tls_options[i].name);
		if (value != nullptr)
			curl_easy_setopt(curl, tls_options[i].option, value);
	}
	if (client_registry_get("ssl.truststore.location") && !client_registry_get("ssl.ca.location") &&
		!says("ssl.truststore.type", "PEM"))
		return REGISTRY_PREFIX
			"ssl.truststore.location is Java's; export the certificates with keytool -list "
			"-rfc and name that file in " REGISTRY_PREFIX "ssl.ca.location";
	if (client_registry_get("ssl.keystore.location") && !client_registry_get("ssl.certificate.location") &&
		!says("ssl.keystore.type", "PEM"))
		curl_easy_setopt(curl, CURLOPT_SSLCERTTYPE, "P12");
	return nullptr;
}

static const char *
configure_timeouts(CURL *curl)
{
	const char *text = client_registry_get(TIMEOUT);
	char *end = nullptr;
	long timeout = text ? strtol(text, &end, 10) : DEFAULT_TIMEOUT_MS;

	if (timeout < 1 || timeout > LONGEST_TIMEOUT_MS || (end != nullptr && *end != '\0'))
		return psprintf("write " REGISTRY_PREFIX TIMEOUT " as a number from 1 to %ld", LONGEST_TIMEOUT_MS);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, timeout);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, Min(timeout, CONNECT_TIMEOUT_MS));
	return nullptr;
}

/* Redirects are not followed, so the URL's scheme is the only one used. */
const char *
registry_connection_configure(CURL *curl, const char *url)
{
	const char *problem = configure_login(curl);

	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "outbox");
	/* The server's environment must not send the login elsewhere. */
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	if (problem == nullptr)
		problem = configure_tls(curl, url);
	return problem ? problem : configure_timeouts(curl);
}
