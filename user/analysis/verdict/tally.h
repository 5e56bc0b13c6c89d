/* Adds up the culprits of one kind by a few of their facets. */
#pragma once

#include "analysis/path/account.h"

enum facet {
	BY_ACTIVITY = 1,
	BY_THREAD = 2,
	BY_SUBJECT = 4,
	BY_SCOPE = 8,
	BY_FUNCTION = 16,
	BY_OTHER = 32,
	BY_OTHER_ACTIVITY = 64,
	BY_INPUT = 128,
};

#define ONLY(activity) (1U << (activity))

struct tally_query {
	enum verdict_kind kind;
	unsigned facets;     /* the other fields of the results are 0 */
	unsigned activities; /* made with ONLY; 0 for all */
	bool only_named;     /* leave out those whose facets are all 0 */
};

typedef VEC(struct culprit) culprit_list;

/* The largest first. The caller frees it. */
culprit_list tally(const struct account *account, struct tally_query query);
/* Zeroed if there is none. */
struct culprit tally_largest(const struct account *account, struct tally_query query);
