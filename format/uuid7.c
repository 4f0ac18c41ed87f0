#include "compat.h"

#include "format/uuid7.h"

constexpr int TIME_BYTES = 6;
constexpr int RANDOM_BYTES = UUID_LEN - TIME_BYTES;

/* One call to the system's generator costs more than the rest of an emit, so it serves many. */
static const unsigned char *
random_bytes(void)
{
	static unsigned char pool[RANDOM_BYTES * 200];
	static Size left;

	if (left == 0)
	{
		if (!pg_strong_random(pool, sizeof(pool)))
			ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not generate a random event id"));
		left = sizeof(pool);
	}
	left -= RANDOM_BYTES;
	return pool + left;
}

int64
uuid7_unix_milliseconds(TimestampTz time)
{
	return time / 1000 + (int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY * 1000;
}

pg_uuid_t *
uuid7_generate(TimestampTz now)
{
	pg_uuid_t *id = palloc(sizeof(pg_uuid_t));
	uint64 milliseconds = uuid7_unix_milliseconds(now);

	for (int i = 0; i < TIME_BYTES; i++)
		id->data[i] = (unsigned char) (milliseconds >> (8 * (TIME_BYTES - 1 - i)));
	memcpy(id->data + TIME_BYTES, random_bytes(), RANDOM_BYTES);
	id->data[6] = (id->data[6] & 0x0f) | 0x70; /* version */
	id->data[8] = (id->data[8] & 0x3f) | 0x80; /* variant */
	return id;
}
