/*
 * Copies sealed timelines into one that is being built, one after another. Steps and the links of
 * GPU work are left for its sealing to find again, across all of them. Where two inputs recorded
 * the same thing, the earlier stands.
 */
#pragma once

#include "timeline/timeline.h"

struct copier;

struct copy_order {
	uint32_t number; /* how messages call the input, from 1 */
	uint64_t start;  /* where its window is to begin */
	/* Equal for inputs whose moments are the same real ones. Only those can share a process. */
	uint32_t frame;
	bool is_unaligned;
	uint32_t pid; /* of an earlier input's process that its busiest one is; 0 if not told */
	uint32_t aligned_to; /* the input on whose host `pid` is looked for first */
	double drift;        /* by what share its times are stretched */
};

struct copier *copier_new(struct timeline *into);
/* `from` is good only for freeing afterwards. `twins` counts the events that were left out. */
int copier_add(struct copier *copier, struct timeline *from, const struct copy_order *order,
	       uint64_t *twins, struct error *error);
/* Adds the inputs' own warnings, after those of the merge, and frees the copier. */
void copier_finish(struct copier *copier);

/* A file may give a host with its domain or a port. An empty name is no host's. */
bool hosts_are_same(const char *first, const char *second);
