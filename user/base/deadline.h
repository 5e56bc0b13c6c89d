/* Waiting with poll until a time. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/param.h>

#include "base/units.h"

/* Rounded up, so that the wait does not end just before the deadline. */
static inline int deadline_ms_left(uint64_t deadline, uint64_t now)
{
	return deadline <= now ? 0 : (int)MIN((deadline - now) / NS_PER_MS + 1, INT_MAX);
}
