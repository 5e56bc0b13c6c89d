/* Encodes a share of a timeline as one XSpace, or as several that each hold a stretch of time. */
#pragma once

#include "exporters/output.h"
#include "exporters/xspace/shares.h"

struct space_part {
	struct output output;
	uint64_t from; /* it takes the events that start from here to the next part's `from` */
};

/* Stops early if a part's writer fails, which the caller checks. */
int space_encode(struct timeline *timeline, const struct share *share, struct space_part *parts,
		 size_t count, struct error *error);
