#include <err.h>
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
producer_open(const char *servers, const char *linger_ms)
{
	char error[512];
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	rd_kafka_t *producer;

	set(conf, "bootstrap.servers", servers);
	set(conf, "acks", "all");
	set(conf, "enable.idempotence", "true");
	set(conf, "partitioner", "murmur2_random");
	set(conf, "socket.nagle.disable", "true");
	set(conf, "linger.ms", linger_ms);
	rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);

	producer = rd_kafka_new(RD_KAFKA_PRODUCER, conf, error, sizeof(error));
	if (producer == NULL)
		errx(1, "%s", error);
	return producer;
}

void
producer_send(rd_kafka_t *producer, const char *topic, const char *key, const char *id, char *value)
{
	static unsigned sent;
	rd_kafka_resp_err_t error;

	while ((error = rd_kafka_producev(producer, RD_KAFKA_V_TOPIC(topic), RD_KAFKA_V_KEY(key, strlen(key)),
									  RD_KAFKA_V_VALUE(value, strlen(value)),
									  RD_KAFKA_V_HEADER("eventId", id, -1), RD_KAFKA_V_END)))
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
