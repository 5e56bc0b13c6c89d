#include "importers/chrome/numbers.h"

#include <stdlib.h>
#include <sys/param.h>

#define LONGEST_NUMBER 400 /* any double, written without an exponent */
#define MOST_EXPONENT 100000

struct decimal {
	bool negative, is_plain; /* plain: it has neither a point nor an exponent */
	const char *whole, *fraction;
	long whole_digits, fraction_digits, exponent;
};

static long skip_digits(const char **at, const char *end)
{
	const char *first = *at;

	while (*at < end && **at >= '0' && **at <= '9')
		++*at;
	return *at - first;
}

/* True for a minus. */
static bool skip_sign(const char **at, const char *end)
{
	return *at < end && (**at == '-' || **at == '+') && *(*at)++ == '-';
}

static bool split(const char *at, size_t length, struct decimal *number)
{
	const char *end = at + length;

	*number = (struct decimal){ skip_sign(&at, end) };
	number->whole = at;
	number->whole_digits = skip_digits(&at, end);
	number->is_plain = at == end;
	at += at < end && *at == '.';
	number->fraction = at;
	number->fraction_digits = skip_digits(&at, end);
	if (at < end && (*at == 'e' || *at == 'E')) {
		at++;

		bool negative = skip_sign(&at, end);
		const char *digit = at;

		if (!skip_digits(&at, end))
			return false;
		for (; digit < at; digit++)
			number->exponent = MIN(number->exponent * 10 + *digit - '0', MOST_EXPONENT);
		number->exponent *= negative ? -1 : 1;
	}
	return at == end && number->whole_digits + number->fraction_digits;
}

static unsigned digit_at(const struct decimal *number, long place)
{
	if (place < 0 || place >= number->whole_digits + number->fraction_digits)
		return 0;
	if (place < number->whole_digits)
		return number->whole[place] - '0';
	return number->fraction[place - number->whole_digits] - '0';
}

/* The number that its first `count` digits make. False if that overflows. */
static bool leading_digits(const struct decimal *number, long count, uint64_t *value)
{
	long given = number->whole_digits + number->fraction_digits;

	*value = 0;
	for (long place = 0; place < count && (*value || place < given); place++)
		if (__builtin_mul_overflow(*value, 10, value) ||
		    __builtin_add_overflow(*value, digit_at(number, place), value))
			return false;
	return true;
}

bool number_to_ns(const char *text, size_t length, int64_t *ns)
{
	struct decimal number;
	uint64_t size;

	if (!split(text, length, &number))
		return false;

	long count = number.whole_digits + number.exponent + 3;

	if (!leading_digits(&number, count, &size) || size >= TIME_LIMIT - 1)
		return false;
	size += digit_at(&number, count) >= 5;
	*ns = number.negative ? -(int64_t)size : (int64_t)size;
	return true;
}

bool number_to_arg(const char *text, size_t length, struct arg *arg)
{
	struct decimal number;
	uint64_t size;
	char copy[LONGEST_NUMBER];

	if (length >= sizeof(copy) || !split(text, length, &number))
		return false;
	if (number.is_plain && leading_digits(&number, number.whole_digits, &size) &&
	    (!number.negative || size <= 1ULL << 63)) {
		arg->type = number.negative && size ? ARG_INT : ARG_UINT;
		arg->u = number.negative ? -size : size;
		return true;
	}
	*(char *)mempcpy(copy, text, length) = '\0';
	arg->type = ARG_DOUBLE;
	arg->d = strtod(copy, NULL);
	return true;
}
