/*
 * Adds events that come as a cursor gives them. Of two equal spans the timeline takes the later for
 * the outer, so a run of such spans is held back and turned round.
 */
#pragma once

#include "timeline/timeline.h"

/* Zero-initialised but for `timeline` is empty. */
struct outer_first {
	struct timeline *timeline;
	track_id track;
	uint64_t start, duration;
	byte_list packed;
	VEC(size_t) offsets;
};

void outer_first_add(struct outer_first *held, track_id track, const struct event *event);
/* Adds what is held, and leaves it empty. */
void outer_first_finish(struct outer_first *held);
