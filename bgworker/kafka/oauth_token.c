#include "compat.h"

#include <time.h>

#include "bgworker/kafka/oauth_token.h"
#include "bgworker/kafka/small_file.h"
#include "format/properties.h"

/*
 * librdkafka uses the lifetime only to time its next request for a token, and the broker judges the
 * real expiry. A short one makes a replaced file count within seconds.
 */
constexpr int LIFETIME_SECONDS = 5;

constexpr char WHITESPACE[] = " \t\r\n";
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define TOKEN_CHARACTERS LETTERS "0123456789-._~+/=" /* RFC 6750's b64token */

static void
parse_extensions(const Property *property, OauthToken *token)
{
	char *text = pstrdup(property->value);

	token->extensions = palloc(strlen(text) * sizeof(char *));
	char *rest;
	for (char *pair = strtok_r(text, ", ", &rest); pair != nullptr; pair = strtok_r(nullptr, ", ", &rest))
	{
		char *equals = pair + strspn(pair, LETTERS);

		if (equals == pair || *equals != '=')
			properties_refuse(property->file, property->line,
							  "write " OAUTH_EXTENSIONS " as name=value,name=value");
		*equals = '\0';
		token->extensions[token->extension_count++] = pair;
		token->extensions[token->extension_count++] = equals + 1;
	}
}

OauthToken
oauth_token_configure(const List *properties)
{
	const Property *file = properties_find(properties, OAUTH_TOKEN_FILE);
	const Property *extensions = properties_find(properties, OAUTH_EXTENSIONS);
	OauthToken token = {.file = file ? file->value : nullptr};

	if (extensions != nullptr)
		parse_extensions(extensions, &token);
	return token;
}

/* librdkafka checks the characters too, but its message would quote the token. */
static const char *
hand_over(const OauthToken *token, rd_kafka_t *client, char *contents)
{
	char *start = contents + strspn(contents, WHITESPACE);
	char *end = start + strspn(start, TOKEN_CHARACTERS);
	int64 expiry = ((int64) time(nullptr) + LIFETIME_SECONDS) * 1000;

	if (end == start || end[strspn(end, WHITESPACE)] != '\0')
		return "it must hold the token and nothing else";
	*end = '\0';
	char unused[1];
	rd_kafka_resp_err_t result = rd_kafka_oauthbearer_set_token(
		client, start, expiry, "outbox", token->extensions, token->extension_count, unused, sizeof(unused));
	return result == RD_KAFKA_RESP_ERR_NO_ERROR ? nullptr : rd_kafka_err2str(result);
}

bool
oauth_token_refresh(const OauthToken *token, rd_kafka_t *client, char *error, size_t error_size)
{
	StringInfoData contents;
	const char *problem = token->file ? small_file_read(token->file, &contents) : "set " OAUTH_TOKEN_FILE;

	if (problem == nullptr)
	{
		problem = hand_over(token, client, contents.data);
		pfree(contents.data);
	}
	if (problem == nullptr)
		return true;
	snprintf(error, error_size, "could not use token file \"%s\": %s", token->file ? token->file : "",
			 problem);
	rd_kafka_oauthbearer_set_token_failure(client, error);
	return false;
}
