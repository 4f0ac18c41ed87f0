#include <err.h>
#include <stdio.h>
#include <string.h>

#include "producer.h"

static void
on_delivery(rd_kafka_t *producer, const rd_kafka_message_t *message, void *opaque)
{
	if (message->err)
		errx(1, "delivery failed: %s", rd_kafka_err2str(message->err));
}

static void
set(rd_kafka_conf_t *conf, const char *name, const char *value)
{
	char error[512];

	if (rd_kafka_conf_set(conf, name, value, error, sizeof(error)) != RD_KAFKA_CONF_OK)
		errx(1, "%s", error);
}

rd_kafka_t *
producer_open(char **properties)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_new();

	set(conf, "acks", "all");
	set(conf, "enable.idempotence", "true");
	set(conf, "partitioner", "murmur2_random");
	set(conf, "socket.nagle.disable", "true");
	for (; *properties != nullptr; properties++)
	{
		const char *name = strsep(properties, "=");

		set(conf, name, *properties);
	}
	rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);

	char error[512];
	rd_kafka_t *producer = rd_kafka_new(RD_KAFKA_PRODUCER, conf, error, sizeof(error));
	if (producer == nullptr)
		errx(1, "%s", error);
	return producer;
}

static rd_kafka_headers_t *
make_headers(const char *id, int extra)
{
	static char names[100][24];
	rd_kafka_headers_t *headers = rd_kafka_headers_new(1 + extra);

	if (extra > (int) (sizeof(names) / sizeof(names[0])))
		errx(1, "too many headers");
	rd_kafka_header_add(headers, "eventId", -1, id, -1);
	for (int i = 0; i < extra; i++)
	{
		if (names[i][0] == '\0')
			snprintf(names[i], sizeof(names[i]), "header-%d", i);
		rd_kafka_header_add(headers, names[i], -1, "sixteen-byte-val", -1);
	}
	return headers;
}

void
producer_send(rd_kafka_t *producer, const char *topic, const char *key, const char *id, char *value,
			  int extra_headers)
{
	static unsigned sent;
	rd_kafka_headers_t *headers = make_headers(id, extra_headers);
	rd_kafka_resp_err_t error;

	while ((error = rd_kafka_producev(producer, RD_KAFKA_V_TOPIC(topic), RD_KAFKA_V_KEY(key, strlen(key)),
									  RD_KAFKA_V_VALUE(value, strlen(value)), RD_KAFKA_V_HEADERS(headers),
									  RD_KAFKA_V_END)))
	{
		if (error != RD_KAFKA_RESP_ERR__QUEUE_FULL)
			errx(1, "could not produce: %s", rd_kafka_err2str(error));
		rd_kafka_poll(producer, 1);
	}

	/* Acknowledged records are cheaper to free while they are still in the cache. */
	if (++sent % 1000 == 0)
		rd_kafka_poll(producer, 0);
}

void
producer_flush(rd_kafka_t *producer)
{
	if (rd_kafka_flush(producer, 60000))
		errx(1, "the broker did not acknowledge within a minute");
}
