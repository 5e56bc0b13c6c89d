/* Corrects the hosts' wall clocks by what their inputs show of each other. See docs/merge.md. */
#pragma once

#include "importers/align/leaf.h"

/*
 * Takes leaves that are placed by their anchors, each after its base, and changes their parts.
 * `methods` has a bit for each enum refinement to use. `spill` has their sequences.
 */
int refine_clocks(struct leaf *leaves, size_t count, unsigned methods,
		  const struct sequence_spill *spill, struct error *error);
