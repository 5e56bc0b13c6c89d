/* Two ranks' collectives side by side, and what they say of the clocks once they are paired. */
#pragma once

#include "importers/align/leaf.h"
#include "importers/align/link.h"

/* So many pairs, from where the two begin to overlap, decide whether a shift is the right one. */
#define PAIRS_TO_JUDGE 256

struct side {
	const struct leaf *leaf;
	beat_list beats;
};

/* Under a shift, beat i of the second is beat i + shift of the first. */
struct pairs {
	const struct leaf *leaves[2];
	const struct beat *beats[2];
	size_t count;
};

struct pairs pairs_at(const struct side *first, const struct side *second, ptrdiff_t shift,
		      size_t most);
/* Nearly all are the same operation, and of the same size. */
bool pairs_are_alike(const struct pairs *pairs);
/* Their ends keep one distance. Those of two runs wander apart, however alike the runs are. */
bool pairs_keep_together(const struct pairs *pairs);
/* Leaves out all from about where one side lost a collective. */
void pairs_trim(struct pairs *pairs);
/* Appends what follows from no rank's collective ending before the other's has begun. */
void pairs_add_bounds(const struct pairs *pairs, bound_list *bounds);
/* Replaces the guess of a link that was fitted to those bounds. */
void pairs_guess(const struct pairs *pairs, struct link *link);

enum match {
	MATCH_NONE, /* they have no sequence of operations in common */
	MATCH_AMBIGUOUS,
	MATCH_BY_STEPS_ALONE, /* which another run would have too */
	MATCH_FOUND,
};

/* `known` is where other evidence puts the offset, or NULL. The last two results set `shift`. */
enum match match_sides(const struct side *first, const struct side *second,
		       const struct range *known, ptrdiff_t *shift);
/* The typical distance of the ends. */
double pairs_offset(const struct pairs *pairs);
