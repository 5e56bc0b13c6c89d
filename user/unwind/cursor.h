/* Reads the numbers of untrusted call frame information. After a failure every read gives 0. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/varint.h"

struct cursor {
	const uint8_t *at, *end;
	bool failed;
};

static inline bool cursor_has_more(const struct cursor *cursor)
{
	return !cursor->failed && cursor->at < cursor->end;
}

/* Passes over `size` bytes, and returns a cursor for them. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
	const uint8_t *start = cursor->at;

	cursor->failed |= size > (uint64_t)(cursor->end - start);
	cursor->at += cursor->failed ? 0 : size;
	return (struct cursor){ start, cursor->at, cursor->failed };
}

/* `size` is from 1 to 8. */
static inline uint64_t cursor_unsigned(struct cursor *cursor, unsigned size)
{
	struct cursor bytes = cursor_take(cursor, size);
	uint64_t value = 0;

	if (!bytes.failed)
		memcpy(&value, bytes.at, size);
	return value;
}

static inline uint64_t extend_sign(uint64_t value, uint64_t bits)
{
	return bits && bits < 64 && value >> (bits - 1) ? value | UINT64_MAX << bits : value;
}

/* Signed numbers are in two's complement, so that sums wrap. */
static inline uint64_t cursor_signed(struct cursor *cursor, unsigned size)
{
	return extend_sign(cursor_unsigned(cursor, size), size * 8ULL);
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
	uint64_t value = 0;

	cursor->failed = cursor->failed || !varint_get(&cursor->at, cursor->end, &value);
	return cursor->failed ? 0 : value;
}

static inline uint64_t cursor_sleb(struct cursor *cursor)
{
	const uint8_t *start = cursor->at;
	uint64_t value = cursor_uleb(cursor);

	return extend_sign(value, (cursor->at - start) * 7ULL);
}
