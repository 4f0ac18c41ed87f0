#include "compat.h"

#include "utils/builtins.h"

#include "format/avro_decimal.h"

constexpr int GROUP = 1000000000;
constexpr int GROUP_DIGITS = 9;

/* Big-endian, and filled from the end. */
typedef struct BigInteger
{
	uint8 bytes[AVRO_MAX_DECIMAL_BYTES + 1];
	int start;
} BigInteger;

constexpr int END = AVRO_MAX_DECIMAL_BYTES + 1;

static void
append_digit(BigInteger *number, int digit)
{
	int carry = digit;

	for (int i = END - 1; i >= number->start; i--)
	{
		carry += number->bytes[i] * 10;
		number->bytes[i] = (uint8) carry;
		carry >>= 8;
	}
	if (carry != 0)
		number->bytes[--number->start] = (uint8) carry;
}

static void
negate(BigInteger *number)
{
	int carry = 1;

	for (int i = END - 1; i >= number->start; i--)
	{
		carry += (uint8) ~number->bytes[i];
		number->bytes[i] = (uint8) carry;
		carry >>= 8;
	}
}

/* Drops the bytes that only repeat the sign. */
static Bytes
shortest(Bytes number)
{
	while (number.length > 1 && (uint8) number.data[0] == (IS_HIGHBIT_SET(number.data[1]) ? 0xFF : 0))
		number = (Bytes){number.data + 1, number.length - 1};
	return number;
}

static Bytes
take_digits(Bytes *text)
{
	Bytes digits = {text->data, 0};

	while (digits.length < text->length && isdigit((unsigned char) digits.data[digits.length]))
		digits.length++;
	*text = (Bytes){text->data + digits.length, text->length - digits.length};
	return digits;
}

static bool
take(Bytes *text, char character)
{
	if (text->length == 0 || text->data[0] != character)
		return false;
	*text = (Bytes){text->data + 1, text->length - 1};
	return true;
}

const char *
avro_decimal_from_text(Bytes text, int precision, int scale, Bytes *unscaled)
{
	bool negative = take(&text, '-');
	Bytes whole = take_digits(&text);
	Bytes fraction = take(&text, '.') ? take_digits(&text) : bytes_of_string("");

	Assert(scale >= 0);
	if (text.length > 0 || whole.length == 0)
		return "is not a decimal number";
	while (take(&whole, '0'))
		;
	for (int i = scale; i < fraction.length; i++)
		if (fraction.data[i] != '0')
			return "has more digits after the point than the scale allows";
	if (whole.length > precision - scale)
		return "has more digits than the precision allows";

	BigInteger number;
	number.start = END;
	for (int i = 0; i < whole.length; i++)
		append_digit(&number, whole.data[i] - '0');
	for (int i = 0; i < scale; i++)
		append_digit(&number, i < fraction.length ? fraction.data[i] - '0' : 0);
	number.bytes[--number.start] = 0;
	if (negative)
		negate(&number);
	*unscaled = shortest((Bytes){(char *) number.bytes + number.start, END - number.start});
	unscaled->data = memcpy(palloc(unscaled->length), unscaled->data, unscaled->length);
	return nullptr;
}

/* Divides by GROUP, and returns the remainder. */
static uint32
take_group(BigInteger *number)
{
	uint64 remainder = 0;

	for (int i = number->start; i < END; i++)
	{
		remainder = remainder << 8 | number->bytes[i];
		number->bytes[i] = (uint8) (remainder / GROUP);
		remainder %= GROUP;
	}
	while (number->start < END && number->bytes[number->start] == 0)
		number->start++;
	return (uint32) remainder;
}

char *
avro_decimal_to_text(Bytes unscaled, int64 scale)
{
	char digits[AVRO_MAX_DECIMAL_DIGITS + 2 * GROUP_DIGITS + 1];
	char *first = digits + sizeof(digits) - 1;
	bool negative = unscaled.length > 0 && IS_HIGHBIT_SET(unscaled.data[0]);

	unscaled = shortest(unscaled);
	if (unscaled.length > AVRO_MAX_DECIMAL_BYTES || scale > AVRO_MAX_DECIMAL_DIGITS ||
		scale < -AVRO_MAX_DECIMAL_DIGITS)
		return nullptr;
	BigInteger number;
	number.start = END - unscaled.length;
	memcpy(number.bytes + number.start, unscaled.data, unscaled.length);
	if (negative)
		negate(&number);
	*first = '\0';
	do
	{
		first -= GROUP_DIGITS;
		pg_ultostr_zeropad(first, take_group(&number), GROUP_DIGITS);
	} while (number.start < END);
	return psprintf("%s%se%d", negative ? "-" : "", first, (int) -scale);
}
