/* It needs no library, so code that runs inside a target can use it too. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define UTF8_LONGEST 4

/* Returns how many bytes it wrote. What is not a character becomes U+FFFD. */
static inline size_t utf8_encode(uint32_t character, char *bytes)
{
	static const uint8_t leads[] = { 0, 0, 0xc0, 0xe0, 0xf0 };

	if (character > 0x10ffff || (character >= 0xd800 && character < 0xe000))
		character = 0xfffd;

	size_t length = 1 + (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

	for (size_t i = length - 1; i; i--, character >>= 6)
		bytes[i] = (char)(0x80 | (character & 0x3f));
	bytes[0] = (char)(leads[length] | character);
	return length;
}
