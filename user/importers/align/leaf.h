/* One file of a merge that is being planned. */
#pragma once

#include <math.h>

#include "importers/align/sequence.h"
#include "importers/merged_plan.h"

struct leaf {
	struct part part;
	int fd;
	size_t input;
	bool is_root; /* of its input, whose other parts are aligned to it */
	bool is_capture;
	struct part_clocks clocks;
	uint64_t anchor_error_ns;
	char *name, *host, *boot, *doubt;
	struct sequence sequence;
	struct clock_probe probes[2];

	/* As it is placed so far. */
	const struct leaf *base;
	int64_t start; /* after the reference's */
	double drift;
	bool is_free; /* at most the wall clocks of two hosts hold it there */

	uint32_t clock; /* shared by those that move as one */
	double slack;   /* how far it may be from that clock; infinite if that is not known */
};

static inline bool leaf_is_witness(const struct leaf *leaf)
{
	return isfinite(leaf->slack);
}

/* Where a moment of its own is placed so far. */
static inline double leaf_time(const struct leaf *leaf, uint64_t time)
{
	return (double)leaf->start +
	       (double)(int64_t)(time - leaf->clocks.start) * (1 + leaf->drift);
}
