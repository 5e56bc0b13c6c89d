/* NVIDIA's codes in words, for the decoder and the report. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define CLOCK_REASON_COUNT 8

struct clock_reason {
	uint64_t bit;
	const char *key; /* of its share, in the GPU's row */
	const char *words;
	bool throttles; /* false for a clock that somebody chose */
	const char *remedy;
};

/* The more telling come first: the hardware's slowdown goes with either of its two causes. */
extern const struct clock_reason clock_reasons[CLOCK_REASON_COUNT];

/* NULL if it is not a common one. */
const char *xid_meaning(uint64_t xid);
