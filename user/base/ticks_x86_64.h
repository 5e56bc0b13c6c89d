/* The time-stamp counter, read in program order. */
#pragma once

#include <stdint.h>

static inline uint64_t ticks_now(void)
{
	__builtin_ia32_lfence();
	return __builtin_ia32_rdtsc();
}

/* Cheaper, and off by as much as the processor runs ahead. */
static inline uint64_t ticks_roughly_now(void)
{
	return __builtin_ia32_rdtsc();
}
