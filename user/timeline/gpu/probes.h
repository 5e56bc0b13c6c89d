/* The GPU calls that the probes recorded on one thread, and how their clock differs from echoes'.
 */
#pragma once

#include "timeline/gpu/linking.h"

/* All that is compared of a call or an echo. */
struct call_shape {
	int64_t start, end;
	uint64_t verb; /* equal for cudaLaunchKernel and cuLaunchKernelEx */
};

struct probe_reader {
	struct timeline *timeline;
	struct merge merge;
	bool valid;
	struct whole_event whole;
	struct call_shape shape;
};

struct call_shape call_shape_of(const struct timeline *timeline, const struct event *event);

/* Reads the first. */
void probes_open(struct probe_reader *probes, struct timeline *timeline, track_id thread);
void probes_next(struct probe_reader *probes);
void probes_close(struct probe_reader *probes);

#define OFFSET_NEIGHBOURS 128

/*
 * Launches follow each other within microseconds, so an error of that size would pair each echo
 * with its neighbour's call. This reads ahead, and finds the offset at which most echoes fit one.
 */
struct offset_finder {
	struct probe_reader probes;
	struct sorter_reader echoes;
	struct echo unused;
	struct call_shape near[OFFSET_NEIGHBOURS]; /* a ring */
	size_t first, end;
	uint32_t left; /* echoes that `offset` is still for */
	int64_t offset;
};

void offset_finder_open(struct offset_finder *finder, struct timeline *timeline, track_id thread);
/* What to add to the times of the thread's next echo. Call it once for each. */
int64_t offset_finder_next(struct offset_finder *finder);
void offset_finder_close(struct offset_finder *finder);
