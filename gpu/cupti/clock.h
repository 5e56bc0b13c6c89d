/*
 * Converts CUPTI's time to ours, from readings of both. CUPTI's is the wall clock unless the
 * program gave it another, so it may run at any rate, and jump either way.
 */
#pragma once

#include <stdbool.h>

#include "base/vec.h"
#include "bpf/cupti.h"

/* Zero-initialised is empty. */
struct gpu_clock {
	VEC(struct cupti_clock) readings;
	VEC(size_t) eras; /* the first reading, and the first after each jump */
	double ns_per_tick;
};

void gpu_clock_add(struct gpu_clock *clock, const struct cupti_clock *reading);
void gpu_clock_seal(struct gpu_clock *clock);
bool gpu_clock_was_set(const struct gpu_clock *clock);
/* What is known of the time decides on which side of a jump it lies. 0 if it cannot be so. */
uint64_t gpu_clock_time(const struct gpu_clock *clock, uint64_t ticks, uint64_t earliest,
			uint64_t latest);
void gpu_clock_free(struct gpu_clock *clock);
