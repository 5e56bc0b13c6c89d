/* What the collector tells the agent for --gpu-counters. */
#pragma once

#include <stdint.h>

#include "gpu/cupti/search.h"

struct gpu_counters_settings {
	struct cupti_search search;
	uint64_t interval_ns;
	/*
	 * A line for each metric: "LABEL=NAME|NAME" for one behind a short name, of which a chip
	 * may have either or neither; or just NVIDIA's name, which it must have.
	 */
	char metrics[1792];
};
