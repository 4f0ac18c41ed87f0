/* The Kafka client's configuration, from outbox.bootstrap_servers and outbox.kafka_config_file. */
#ifndef OUTBOX_CLIENT_CONFIG_H
#define OUTBOX_CLIENT_CONFIG_H

#include <librdkafka/rdkafka.h>

typedef struct ClientConfig ClientConfig;

/*
 * NULL if no brokers are named. An error's primary message has the file, the line and the fix, and no
 * secret. After an error, all that was allocated goes with the caller's memory context.
 */
extern ClientConfig *client_config_load(void);
extern void client_config_free(ClientConfig *config);

/* Also compares the certificates and keys, as they were at each load. Either may be NULL. */
extern bool client_config_equal(const ClientConfig *a, const ClientConfig *b);

/* These never raise an error. */
extern rd_kafka_conf_t *client_config_build(const ClientConfig *config);
[[nodiscard]] extern bool client_config_refresh_token(const ClientConfig *config, rd_kafka_t *client,
													  char *error, size_t error_size);
extern void client_config_redact(const ClientConfig *config, char *text);

#endif
