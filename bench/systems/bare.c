/*
 * bare SERVERS
 *
 * Reads "TOPIC COUNT" and then COUNT lines of "KEY ID VALUE" into memory, and
 * sends them as fast as it can once its input ends.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "producer.h"

typedef struct Record
{
	char key[32];
	char id[40];
	char value[256];
} Record;

static char *
read_line(void)
{
	static char line[512];

	if (fgets(line, sizeof(line), stdin) == NULL)
		errx(1, "the input ended early");
	return line;
}

static void
read_field(char **rest, char *field, size_t size)
{
	const char *text = strsep(rest, " \n");

	if (text == NULL || strlen(text) >= size)
		errx(1, "a field is missing or too long");
	memcpy(field, text, strlen(text) + 1);
}

static Record *
read_records(size_t count)
{
	Record *records = calloc(count, sizeof(Record));

	if (records == NULL)
		err(1, "could not hold %zu records", count);
	for (Record *record = records; record < records + count; record++)
	{
		char *rest = read_line();

		read_field(&rest, record->key, sizeof(record->key));
		read_field(&rest, record->id, sizeof(record->id));
		read_field(&rest, record->value, sizeof(record->value));
	}
	return records;
}

/* Otherwise a queueful of records would be built before the first one arrives and the clock starts. */
static void
look_up(rd_kafka_t *producer, const char *topic)
{
	const struct rd_kafka_metadata *metadata;

	if (rd_kafka_metadata(producer, 0, rd_kafka_topic_new(producer, topic, NULL), &metadata, 30000))
		errx(1, "could not look up topic %s", topic);
	rd_kafka_metadata_destroy(metadata);
}

int
main(int argc, char **argv)
{
	char topic[250];
	char *rest;
	size_t count;
	Record *records;
	rd_kafka_t *producer;

	if (argc != 2)
		errx(2, "usage: bare SERVERS | --version");
	if (strcmp(argv[1], "--version") == 0)
		return puts(rd_kafka_version_str()) == EOF;

	producer = producer_open(argv[1], "5");
	rest = read_line();
	read_field(&rest, topic, sizeof(topic));
	count = strtoul(rest, NULL, 10);
	look_up(producer, topic);
	records = read_records(count);
	if (getchar() != EOF)
		errx(1, "more than %zu records", count);

	for (Record *record = records; record < records + count; record++)
		producer_send(producer, topic, record->key, record->id, record->value);
	producer_flush(producer);
	free(records);
	return 0;
}
