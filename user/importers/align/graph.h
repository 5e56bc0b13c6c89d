/* Combines the links between pairs of clocks into a correction for each, with a hard bound. */
#pragma once

#include "importers/align/link.h"

struct host_clock {
	struct range window; /* of what was recorded on it; `low` is above `high` if nothing was */
	/* A link of this method to that clock was refuted, by itself or by others. */
	enum refinement refuted;
	uint32_t refuted_with;

	/* The results. */
	uint32_t root; /* the first of the clocks that links join it to, which stays as it is */
	enum refinement method;
	struct line correction; /* to add, at time 0 of the root */
	double uncertainty;     /* anywhere in its window */
};

/* A link that cannot hold together with the others loses its corners. */
void graph_solve(struct host_clock *clocks, size_t count, link_list *links);
/* Notes it on the later of its clocks that has a window. */
void graph_refute(struct host_clock *clocks, struct link *link);
/* Where a moment of this clock is on its root's. */
double graph_time(const struct host_clock *clock, double time);
