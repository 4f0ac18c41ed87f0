/*
 * bare PROPERTY=VALUE...
 *
 * Reads "COUNT EARLY HEADERS RATE", and then COUNT lines of "TOPIC KEY ID VALUE"
 * into memory. Sends the first EARLY records, prints a line, and awaits one. Sends
 * the rest, as fast as it can if RATE is 0, and prints a line once Kafka has them.
 */
#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "producer.h"

/* The place of the time in a value; see events.py. */
constexpr int MADE_AT_OFFSET = 23;
constexpr int MADE_AT_DIGITS = 16;

typedef struct Record
{
	char *topic;
	char *key;
	char *id;
	char *value;
} Record;

static char *
read_line(void)
{
	static char *line;
	static size_t size;

	if (getline(&line, &size, stdin) < 0)
		errx(1, "the input ended early");
	return line;
}

static char *
next_field(char **rest)
{
	char *field = strsep(rest, " \n");

	if (field == nullptr)
		errx(1, "a field is missing");
	return field;
}

static long
next_number(char **rest)
{
	return strtol(next_field(rest), nullptr, 10);
}

static Record *
read_records(long count)
{
	Record *records = calloc(count, sizeof(Record));

	if (records == nullptr)
		err(1, "could not hold %ld records", count);
	for (Record *record = records; record < records + count; record++)
	{
		char *rest = strdup(read_line());

		record->topic = next_field(&rest);
		record->key = next_field(&rest);
		record->id = next_field(&rest);
		record->value = next_field(&rest);
	}
	return records;
}

/* Otherwise a queueful of records would be built before the first one arrives and the clock starts. */
static void
look_up(rd_kafka_t *producer, const char *topic)
{
	const struct rd_kafka_metadata *metadata;

	if (rd_kafka_metadata(producer, 0, rd_kafka_topic_new(producer, topic, nullptr), &metadata, 30000))
		errx(1, "could not look up topic %s", topic);
	rd_kafka_metadata_destroy(metadata);
}

/* Keeps a Poisson schedule, as pgbench does. */
static void
await_turn(long rate)
{
	static struct timespec due;

	if (due.tv_sec == 0)
		clock_gettime(CLOCK_MONOTONIC, &due);
	due.tv_nsec += (long) (-log(1 - drand48()) * 1e9 / (double) rate);
	due.tv_sec += due.tv_nsec / 1000000000;
	due.tv_nsec %= 1000000000;
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, nullptr);
}

static void
stamp(Record *record)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	char digits[32];
	snprintf(digits, sizeof(digits), "%ld", now.tv_sec * 1000000 + now.tv_nsec / 1000);
	memcpy(record->value + MADE_AT_OFFSET, digits, MADE_AT_DIGITS);
}

static void
send_all(rd_kafka_t *producer, Record *first, const Record *end, int headers, long rate)
{
	for (Record *record = first; record < end; record++)
	{
		if (rate > 0)
		{
			rd_kafka_poll(producer, 0);
			await_turn(rate);
			stamp(record);
		}
		producer_send(producer, record->topic, record->key, record->id, record->value, headers);
	}
	producer_flush(producer);
	puts("sent");
	fflush(stdout);
}

int
main(int argc, char **argv)
{
	long count, early, rate;

	if (argc < 2)
		errx(2, "usage: bare PROPERTY=VALUE... | --version");
	if (strcmp(argv[1], "--version") == 0)
		return puts(rd_kafka_version_str()) == EOF;

	rd_kafka_t *producer = producer_open(argv + 1);
	char *rest = read_line();
	count = next_number(&rest);
	early = next_number(&rest);
	int headers = (int) next_number(&rest);
	rate = next_number(&rest);
	Record *records = read_records(count);
	look_up(producer, records->topic);

	send_all(producer, records, records + early, headers, 0);
	read_line();
	send_all(producer, records + early, records + count, headers, rate);
	/* Stays, so that its CPU time can be read. */
	getchar();
	return 0;
}
