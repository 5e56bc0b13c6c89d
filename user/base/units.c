#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"

#define LARGEST 0x1p62

struct unit {
	const char *spellings; /* separated by spaces */
	uint64_t scale;
};

static const struct unit time_units[] = {
	{ "ns", 1 },
	{ "us \xc2\xb5s \xce\xbcs usec", NS_PER_US },
	{ "ms msec", NS_PER_MS },
	{ "s sec secs second seconds", NS_PER_S },
	{ "m min mins minute minutes", 60 * NS_PER_S },
	{ "h hr hour hours", 3600 * NS_PER_S },
	{ 0 },
};

static const struct unit size_units[] = {
	{ "b", 1 },          { "k kb kib", KIB },        { "m mb mib", MIB },
	{ "g gb gib", GIB }, { "t tb tib", 1024 * GIB }, { 0 },
};

static uint64_t find_scale(const struct unit *units, const char *word, size_t length)
{
	for (; units->spellings; units++) {
		for (const char *at = units->spellings; *at; at += strspn(at, " ")) {
			size_t size = strcspn(at, " ");

			if (size == length && strncasecmp(at, word, length) == 0)
				return units->scale;
			at += size;
		}
	}
	return 0;
}

/* Not strtod, which would take signs, exponents, hexadecimal and "inf". */
static bool read_decimal(const char **text, long double *value)
{
	long double divisor = 1;
	bool point = false, digits = false;

	for (*value = 0; isdigit((unsigned char)**text) || (**text == '.' && !point); ++*text) {
		if (**text == '.') {
			point = true;
			continue;
		}
		*value = *value * 10 + (**text - '0');
		divisor *= point ? 10 : 1;
		digits = true;
	}
	*value /= divisor;
	return digits;
}

static const char *skip_space(const char *text)
{
	return text + strspn(text, " \t\r\n");
}

/* A sum of numbers with units. Only a number that stands alone may leave its unit out. */
static bool parse_sum(const char *text, const struct unit *units, uint64_t bare, uint64_t *result)
{
	long double total = 0, value;

	for (text = skip_space(text); *text; text = skip_space(text), bare = 0) {
		if (!read_decimal(&text, &value))
			return false;
		text = skip_space(text);

		size_t length = strcspn(text, "0123456789. \t\r\n");
		uint64_t scale = *text ? find_scale(units, text, length) : bare;

		if (!scale)
			return false;
		total += value * scale;
		text += length;
	}
	total += 0.5L;
	if (!(total >= 1 && total < LARGEST))
		return false;
	*result = (uint64_t)total;
	return true;
}

bool parse_duration(const char *text, uint64_t *ns)
{
	return parse_sum(text, time_units, NS_PER_S, ns);
}

bool parse_size(const char *text, uint64_t *bytes)
{
	return parse_sum(text, size_units, 1, bytes);
}

static struct formatted format_scaled(uint64_t amount, double step, const char *const names[4])
{
	struct formatted out;
	double value = (double)amount;
	int unit = 0;

	for (; unit < 3 && value >= 999.5; unit++)
		value /= step;

	int decimals = unit == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;

	snprintf(out.text, sizeof(out.text), "%.*f %s", decimals, value, names[unit]);
	return out;
}

struct formatted format_duration(uint64_t ns)
{
	return format_scaled(ns, 1000, (const char *const[]){ "ns", "us", "ms", "s" });
}

struct formatted format_size(uint64_t bytes)
{
	return format_scaled(bytes, 1024, (const char *const[]){ "B", "KiB", "MiB", "GiB" });
}

struct formatted format_count(uint64_t count)
{
	struct formatted out = { 0 };
	char digits[24], *at = out.text;
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);

	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*at++ = ',';
		*at++ = digits[i];
	}
	return out;
}

struct formatted format_bit_rate(double bits_per_s)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T" };
	struct formatted out;
	size_t prefix = 0;

	for (; bits_per_s >= 999.5 && prefix + 1 < ARRAY_SIZE(prefixes); prefix++)
		bits_per_s /= 1000;
	snprintf(out.text, sizeof(out.text), "%.3g %sb/s", bits_per_s, prefixes[prefix]);
	return out;
}
