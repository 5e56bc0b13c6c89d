#include "exporters/json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

#define LONGEST_NUMBER 32
#define EXACT_DIGITS 15 /* that a double keeps */
#define MILLION 1000000

/* Writes exactly `width` digits. */
static uint8_t *put_digits(uint8_t *out, uint64_t value, int width)
{
	for (int i = width; i--; value /= 10)
		out[i] = (uint8_t)('0' + value % 10);
	return out + width;
}

static uint8_t *put_number(uint8_t *out, uint64_t value)
{
	int width = 1;

	for (uint64_t power = 10; width < 20 && value >= power; power *= 10)
		width++;
	return put_digits(out, value, width);
}

void json_uint(struct writer *out, uint64_t value)
{
	writer_advance(out, put_number(writer_reserve(out, LONGEST_NUMBER), value));
}

void json_int(struct writer *out, int64_t value)
{
	if (value < 0)
		writer_puts(out, "-");
	json_uint(out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

/*
 * Tracy multiplies a double by 1000 and cuts the rest off. A span would then begin a nanosecond
 * before the last one ends, and the two would swap ends. A 1 in the 15th digit prevents that.
 */
void json_microseconds(struct writer *out, uint64_t ns)
{
	uint8_t *first = writer_reserve(out, LONGEST_NUMBER), *at = put_number(first, ns / 1000);

	*at++ = '.';
	at = put_digits(at, ns % 1000, 3);
	if (at - first <= EXACT_DIGITS && (double)(int64_t)ns / 1000 * 1000 < (double)(int64_t)ns)
		at = put_digits(at, 1, EXACT_DIGITS + 1 - (int)(at - first));
	writer_advance(out, at);
}

const char *json_non_finite_name(double value)
{
	if (isfinite(value))
		return NULL;
	return isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity";
}

/* Most values are whole or have few decimals, and need no printf. */
static uint8_t *put_short_double(uint8_t *at, double size)
{
	if (size < 0x1p53 && size == (double)(uint64_t)size)
		return put_number(at, (uint64_t)size);

	uint64_t millionths = size < 1e9 ? (uint64_t)llround(size * MILLION) : 0;

	if ((double)millionths / MILLION != size)
		return NULL;
	at = put_number(at, millionths / MILLION);
	*at++ = '.';
	at = put_digits(at, millionths % MILLION, 6);
	while (at[-1] == '0')
		at--;
	return at;
}

void json_double(struct writer *out, double value)
{
	if (!isfinite(value)) {
		json_text(out, json_non_finite_name(value));
		return;
	}
	if (value < 0)
		writer_puts(out, "-");

	uint8_t *at = writer_reserve(out, LONGEST_NUMBER);
	uint8_t *end = put_short_double(at, fabs(value));

	/* With an exponent, so that no reader takes a huge value for an integer. */
	if (!end)
		end = at + snprintf((char *)at, LONGEST_NUMBER,
				    value > 1e15 || value < -1e15 ? "%.16e" : "%.17g", fabs(value));
	writer_advance(out, end);
}

static bool is_plain(const char *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		unsigned char byte = bytes[i];

		if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\')
			return false;
	}
	return true;
}

void json_bytes(struct writer *out, const char *bytes, size_t length)
{
	if (is_plain(bytes, length)) {
		writer_puts(out, "\"");
		writer_put(out, bytes, length);
		writer_puts(out, "\"");
		return;
	}

	char *escaped = text_to_json(bytes, length);

	writer_puts(out, escaped);
	free(escaped);
}

void json_text(struct writer *out, const char *text)
{
	json_bytes(out, text, strlen(text));
}
