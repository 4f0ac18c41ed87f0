/* OAUTHBEARER logins with a token that another program keeps fresh in a file. */
#ifndef OUTBOX_OAUTH_TOKEN_H
#define OUTBOX_OAUTH_TOKEN_H

#include <librdkafka/rdkafka.h>

#include "nodes/pg_list.h"

#define OAUTH_TOKEN_FILE "outbox.oauthbearer.token.file"
#define OAUTH_EXTENSIONS "outbox.oauthbearer.extensions"

typedef struct OauthToken
{
	const char *file;		 /* NULL if the properties name none */
	const char **extensions; /* names and values in turn */
	size_t extension_count;	 /* of names and values together */
} OauthToken;

extern OauthToken oauth_token_configure(const List *properties);
[[nodiscard]] extern bool oauth_token_refresh(const OauthToken *token, rd_kafka_t *client, char *error,
											  size_t error_size);

#endif
