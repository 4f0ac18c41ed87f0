#include "compat.h"

#include <stdckdint.h>

#include "utils/datetime.h"

#include "format/avro_time.h"

constexpr int LONGEST_TEXT = 63;
constexpr int LAST_SHOWN_YEAR = 9999;

static int64
ticks_per_second(const AvroType *type)
{
	return type->scale == 3 ? 1000 : type->scale == 6 ? 1000000 : 1000000000;
}

static bool
take(const char **at, const char *characters)
{
	if (**at == '\0' || strchr(characters, **at) == nullptr)
		return false;
	(*at)++;
	return true;
}

static bool
take_number(const char **at, int fewest_digits, int most_digits, int highest, int *number)
{
	int digits = 0;

	for (*number = 0; digits < most_digits && isdigit((unsigned char) **at); digits++)
		*number = *number * 10 + *(*at)++ - '0';
	return digits >= fewest_digits && *number <= highest;
}

static bool
take_date(const char **at, bool before_christ, int64 *days)
{
	int year;
	int month;
	int day;

	if (!take_number(at, 4, 7, JULIAN_MAXYEAR, &year) || !take(at, "-") ||
		!take_number(at, 2, 2, MONTHS_PER_YEAR, &month) || !take(at, "-") ||
		!take_number(at, 2, 2, 31, &day) || month == 0 || day == 0)
		return false;
	if (before_christ)
		year = 1 - year;
	if (!IS_VALID_JULIAN(year, month, day) || day > day_tab[isleap(year)][month - 1])
		return false;
	*days = date2j(year, month, day) - UNIX_EPOCH_JDATE;
	return true;
}

/* Digits finer than the type's are dropped, so that now() fits a timestamp-millis. */
static bool
take_time(const char **at, const AvroType *type, int64 *ticks)
{
	int64 unit = ticks_per_second(type);
	int hour;
	int minute;
	int second = 0;
	const char *start = *at;

	if (!take_number(at, 2, 2, 23, &hour) || !take(at, ":") || !take_number(at, 2, 2, 59, &minute) ||
		(take(at, ":") && !take_number(at, 2, 2, 59, &second)))
		return false;
	*ticks = (hour * SECS_PER_HOUR + minute * SECS_PER_MINUTE + second) * unit;
	if (**at != '.' || *at - start != strlen("00:00:00"))
		return true;
	for ((*at)++; isdigit((unsigned char) **at); (*at)++)
	{
		unit /= 10;
		*ticks += (**at - '0') * unit;
	}
	return true;
}

static bool
take_offset(const char **at, int *seconds)
{
	int sign = **at == '-' ? -1 : 1;

	*seconds = 0;
	if (take(at, "Zz") || !take(at, "+-"))
		return true;
	int part;
	for (int unit = SECS_PER_HOUR; unit > 0; unit /= 60)
	{
		if (!take_number(at, 2, 2, unit == SECS_PER_HOUR ? 23 : 59, &part))
			return false;
		*seconds += sign * part * unit;
		if (**at == '\0')
			return true;
		take(at, ":");
	}
	return false;
}

static const char *
read_timestamp(const AvroType *type, const char *at, bool before_christ, int64 *ticks)
{
	int64 unit = ticks_per_second(type);
	int64 days;
	int64 time = 0;
	int offset = 0;

	if (!take_date(&at, before_christ, &days) ||
		(*at != '\0' && !(take(&at, "Tt ") && take_time(&at, type, &time))))
		return "is not a timestamp such as 2024-12-31T23:59:59Z";
	if (type->logical == LOGICAL_LOCAL_TIMESTAMP && *at != '\0')
		return "must end after the time, with no time zone";
	if (!take_offset(&at, &offset) || *at != '\0')
		return "has a time zone that is not Z or an offset such as +01:00";
	int64 seconds = days * SECS_PER_DAY - offset + time / unit;
	time %= unit;
	/* The lowest timestamp's whole second is itself out of range. */
	if (seconds < 0)
	{
		seconds++;
		time -= unit;
	}
	if (ckd_mul(ticks, seconds, unit) || ckd_add(ticks, *ticks, time))
		return "is out of range";
	return nullptr;
}

const char *
avro_time_from_text(const AvroType *type, Bytes text, int64 *ticks)
{
	char copy[LONGEST_TEXT + 1] = "";
	const char *at = copy;
	bool before_christ = text.length > 3 && memcmp(text.data + text.length - 3, " BC", 3) == 0;

	if (text.length <= LONGEST_TEXT)
		memcpy(copy, text.data, text.length - (before_christ && type->logical != LOGICAL_TIME ? 3 : 0));
	if (type->logical == LOGICAL_DATE)
		return take_date(&at, before_christ, ticks) && *at == '\0' ? nullptr
																   : "is not a date such as 2024-12-31";
	if (type->logical == LOGICAL_TIME)
		return take_time(&at, type, ticks) && *at == '\0' ? nullptr : "is not a time such as 23:59:59.999";
	return read_timestamp(type, at, before_christ, ticks);
}

static char *
date_text(int64 days)
{
	if (days < date2j(1, 1, 1) - UNIX_EPOCH_JDATE ||
		days > date2j(LAST_SHOWN_YEAR, 12, 31) - UNIX_EPOCH_JDATE)
		return nullptr;
	int year;
	int month;
	int day;
	j2date((int) days + UNIX_EPOCH_JDATE, &year, &month, &day);
	return psprintf("%04d-%02d-%02d", year, month, day);
}

static char *
time_text(const AvroType *type, int64 ticks)
{
	int64 unit = ticks_per_second(type);
	int seconds = (int) (ticks / unit);

	return psprintf("%02d:%02d:%02d.%0*d", seconds / SECS_PER_HOUR, seconds / SECS_PER_MINUTE % MINS_PER_HOUR,
					seconds % SECS_PER_MINUTE, type->scale, (int) (ticks % unit));
}

char *
avro_time_to_text(const AvroType *type, int64 ticks)
{
	int64 day = ticks_per_second(type) * SECS_PER_DAY;
	int64 time = ticks % day;

	if (type->logical == LOGICAL_DATE)
		return date_text(ticks);
	if (type->logical == LOGICAL_TIME)
		return ticks >= 0 && ticks < day ? time_text(type, ticks) : nullptr;
	char *date = date_text(ticks / day - (time < 0));
	if (date == nullptr)
		return nullptr;
	return psprintf("%sT%s%s", date, time_text(type, time < 0 ? time + day : time),
					type->logical == LOGICAL_TIMESTAMP ? "Z" : "");
}
