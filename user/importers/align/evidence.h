/* The estimators, each of which adds links between clocks. */
#pragma once

#include "importers/align/graph.h"
#include "importers/align/leaf.h"

struct evidence {
	struct leaf *leaves;
	size_t leaf_count;
	VEC(struct host_clock) clocks;
	link_list links;
};

/* Adds the link that bounds from both sides make, or notes that they contradict each other. */
void evidence_add(struct evidence *evidence, struct link link, const bound_list *bounds);

int evidence_of_segments(struct evidence *evidence, struct error *error);
/* The clocks must have been solved with the other evidence. */
int evidence_of_collectives(struct evidence *evidence, const struct sequence_spill *spill,
			    struct error *error);
