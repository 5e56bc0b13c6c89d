/* Small things that <string.h> lacks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static inline bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* False, and `number` is left alone, unless the text is one to nine digits and nothing else. */
static inline bool parse_digits(const char *text, uint32_t *number)
{
	size_t digits = strspn(text, "0123456789");

	if (!digits || digits > 9 || text[digits])
		return false;
	*number = (uint32_t)strtoul(text, NULL, 10);
	return true;
}

/* The length of as much of the text as fits in `most` bytes without splitting a character. */
static inline size_t length_within(const char *text, size_t most)
{
	size_t length = strnlen(text, most);

	while (length && (text[length] & 0xc0) == 0x80)
		length--;
	return length;
}

/* Copies what fits in `size` bytes with the NUL, and returns its length. */
static inline size_t copy_cut(char *copy, size_t size, const char *text)
{
	size_t length = length_within(text, size - 1);

	memcpy(copy, text, length);
	copy[length] = '\0';
	return length;
}
