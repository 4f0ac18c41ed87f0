/* Which librdkafka properties the relay sets, and which a properties file may. */
#ifndef OUTBOX_CLIENT_PROPERTIES_H
#define OUTBOX_CLIENT_PROPERTIES_H

#include <librdkafka/rdkafka.h>

#include "nodes/pg_list.h"

#define BROKERS_PROPERTY "bootstrap.servers"

/* Returns the properties that count, under their usual names, or raises an error for the first bad one. */
extern List *client_properties_accept(const List *properties);

/* The defaults, then the accepted properties except the brokers, then the fixed ones. Never raises. */
extern rd_kafka_conf_t *client_properties_apply(const List *accepted);

#endif
