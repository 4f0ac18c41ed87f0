/*
 * poller DSN CLAIM PAUSE_MS always|idle PROPERTY=VALUE...
 *
 * Claims a batch of (topic, key, id, value), sends it, waits for Kafka and
 * commits, until it is killed. It is in C so that the race measures the design
 * and not a language.
 */
#include <err.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <libpq-fe.h>

#include "producer.h"

static PGresult *
checked(PGconn *connection, PGresult *result)
{
	if (PQresultStatus(result) != PGRES_COMMAND_OK && PQresultStatus(result) != PGRES_TUPLES_OK)
		errx(1, "%s", PQerrorMessage(connection));
	return result;
}

static int
relay_batch(PGconn *connection, rd_kafka_t *producer)
{
	PQclear(checked(connection, PQexec(connection, "BEGIN")));
	PGresult *batch =
		checked(connection, PQexecPrepared(connection, "claim", 0, nullptr, nullptr, nullptr, 0));
	int count = PQntuples(batch);
	for (int row = 0; row < count; row++)
		producer_send(producer, PQgetvalue(batch, row, 0), PQgetvalue(batch, row, 1),
					  PQgetvalue(batch, row, 2), PQgetvalue(batch, row, 3), 0);
	producer_flush(producer);
	PQclear(batch);
	PQclear(checked(connection, PQexec(connection, "COMMIT")));
	return count;
}

int
main(int argc, char **argv)
{
	if (argc < 6)
		errx(2, "usage: poller DSN CLAIM PAUSE_MS always|idle PROPERTY=VALUE...");
	rd_kafka_t *producer = producer_open(argv + 5);
	PGconn *connection = PQconnectdb(argv[1]);
	PQclear(checked(connection, PQprepare(connection, "claim", argv[2], 0, nullptr)));
	int pause_ms = (int) strtol(argv[3], nullptr, 10);
	bool always_pause = strcmp(argv[4], "always") == 0;

	for (;;)
		if (relay_batch(connection, producer) == 0 || always_pause)
			poll(nullptr, 0, pause_ms);
}
