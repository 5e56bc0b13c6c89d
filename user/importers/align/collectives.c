/* Bounds from collectives. Each input is compared with a few pivots, and not with every other. */
#include <sys/param.h>

#include "base/units.h"
#include "importers/align/evidence.h"
#include "importers/align/pairing.h"

/* The first few are compared with all, for closer bounds; the rest only to join what is apart. */
#define PIVOTS_FOR_ALL 3
#define MOST_PIVOTS 8
/* Collectives would not improve on this. */
#define CLOSE_ENOUGH 100e3

struct member {
	struct leaf *leaf;
	bool was_pivot;
	/* The nearest that it came to a match, and the move that would have made of it. */
	enum match match;
	const struct leaf *partner;
	double move;
};

struct comparing {
	struct evidence *evidence;
	const struct sequence_spill *spill;
	VEC(struct member) members;
	uint32_t *groups; /* by clock: equal for those that some evidence joins */
	struct side pivot, other;
	bound_list bounds;
	struct leaf *assumed; /* the first that was paired though its group is not known */
};

/* The rank that waits least is most often the last to arrive, so its starts bound the others. */
static int by_waiting(const void *a, const void *b)
{
	const struct leaf *x = ((const struct member *)a)->leaf;
	const struct leaf *y = ((const struct member *)b)->leaf;

	return COMPARE(x->sequence.mean_duration, y->sequence.mean_duration) ?: COMPARE(x, y);
}

static bool may_be_one_job(const struct sequence *a, const struct sequence *b)
{
	return !(a->has_rank && b->has_rank && a->rank == b->rank) &&
	       !(a->world_size && b->world_size && a->world_size != b->world_size);
}

/* False unless other evidence has joined them. */
static bool find_known(const struct evidence *evidence, const struct leaf *first,
		       const struct leaf *second, struct range *known)
{
	const struct host_clock *a = &evidence->clocks.items[first->clock];
	const struct host_clock *b = &evidence->clocks.items[second->clock];
	double time = graph_time(a, (double)first->start);
	double drift = b->correction.drift - a->correction.drift;
	double from = b->correction.offset - a->correction.offset + drift * time;
	double to = from + drift * (double)first->clocks.duration;
	double error = a->uncertainty + b->uncertainty;

	*known = (struct range){ MIN(from, to) - error, MAX(from, to) + error };
	return a->root == b->root;
}

static void join(struct comparing *comparing, uint32_t first, uint32_t second)
{
	uint32_t kept = comparing->groups[first], ended = comparing->groups[second];

	for (size_t i = 0; i < comparing->evidence->clocks.count; i++)
		if (comparing->groups[i] == ended)
			comparing->groups[i] = kept;
}

static bool add_link(struct comparing *comparing, ptrdiff_t shift)
{
	struct pairs pairs = pairs_at(&comparing->pivot, &comparing->other, shift, SIZE_MAX);
	struct link link = { pairs.leaves[0]->clock, pairs.leaves[1]->clock,
			     REFINED_BY_COLLECTIVES };

	pairs_trim(&pairs);
	/* A rate that wanders fits no line for long. What is left out widens the uncertainty. */
	for (;; pairs.count = MAX(pairs.count / 2, PAIRS_TO_JUDGE)) {
		comparing->bounds.count = 0;
		pairs_add_bounds(&pairs, &comparing->bounds);
		if (link_fit(&link, &comparing->bounds))
			break;
		if (pairs.count <= PAIRS_TO_JUDGE)
			return false;
	}
	pairs_guess(&pairs, &link);
	vec_push(&comparing->evidence->links, link);
	join(comparing, link.first, link.second);
	return true;
}

static void note(struct member *member, const struct member *partner, enum match match, double move)
{
	if (match > member->match ||
	    (match && match == member->match && partner->leaf < member->partner))
		*member = (struct member){ member->leaf, member->was_pivot, match, partner->leaf,
					   move };
}

static int compare(struct comparing *comparing, struct member *pivot, struct member *member,
		   struct error *error)
{
	const struct host_clock *clocks = comparing->evidence->clocks.items;
	const struct leaf *first = pivot->leaf, *second = member->leaf;
	struct range known;
	bool is_known = find_known(comparing->evidence, first, second, &known);
	bool is_of_world = first->sequence.is_of_world && second->sequence.is_of_world;
	double uncertainty =
		MAX(clocks[first->clock].uncertainty, clocks[second->clock].uncertainty);
	ptrdiff_t shift = 0;
	double move = 0;

	if (first->clock == second->clock || !may_be_one_job(&first->sequence, &second->sequence))
		return 0;
	/* The stages of a pipeline share jitter too, so an unknown group must not narrow a bound.
	 */
	if (is_known && (uncertainty < CLOSE_ENOUGH || !is_of_world))
		return 0;
	comparing->other.leaf = second;

	int failure =
		sequence_load(comparing->spill, &second->sequence, &comparing->other.beats, error);

	if (failure)
		return failure;

	enum match match =
		match_sides(&comparing->pivot, &comparing->other, is_known ? &known : NULL, &shift);

	if (match == MATCH_FOUND && add_link(comparing, shift)) {
		if (!is_of_world && !comparing->assumed)
			comparing->assumed = MAX(pivot->leaf, member->leaf);
		return 0;
	}
	if (match == MATCH_BY_STEPS_ALONE) {
		struct pairs pairs =
			pairs_at(&comparing->pivot, &comparing->other, shift, SIZE_MAX);

		move = pairs_offset(&pairs);
	}
	match = match == MATCH_FOUND ? MATCH_AMBIGUOUS : match;
	if (second > first)
		note(member, pivot, match, move);
	else
		note(pivot, member, match, -move);
	return 0;
}

static bool are_joined(const struct comparing *comparing, const struct leaf *a,
		       const struct leaf *b)
{
	return comparing->groups[a->clock] == comparing->groups[b->clock];
}

static struct member *choose_pivot(struct comparing *comparing, int round)
{
	vec_for_each(member, &comparing->members)
		if (!member->was_pivot &&
		    (round < PIVOTS_FOR_ALL ||
		     !are_joined(comparing, member->leaf, comparing->members.items->leaf)))
			return member;
	return NULL;
}

static int run_round(struct comparing *comparing, struct member *pivot, int round,
		     struct error *error)
{
	int failure = sequence_load(comparing->spill, &pivot->leaf->sequence,
				    &comparing->pivot.beats, error);

	pivot->was_pivot = true;
	comparing->pivot.leaf = pivot->leaf;
	vec_for_each(member, &comparing->members)
		if (!failure && !member->was_pivot &&
		    (round < PIVOTS_FOR_ALL || !are_joined(comparing, pivot->leaf, member->leaf)))
			failure = compare(comparing, pivot, member, error);
	return failure;
}

static void explain(const struct member *member)
{
	struct leaf *leaf = member->leaf;

	free(leaf->doubt);
	if (member->match == MATCH_AMBIGUOUS)
		leaf->doubt =
			xasprintf("its collectives are like those of %s, but nothing shows "
				  "which is which, or that the two are of one run; record all "
				  "hosts at once, and for more steps",
				  member->partner->name);
	else
		leaf->doubt = xasprintf("its steps have the numbers of those of %s, but nothing "
					"else shows that the two are of one run; if they are, it "
					"belongs %.6fs %s against that, which --offset can say",
					member->partner->name, fabs(member->move) / NS_PER_S,
					member->move < 0 ? "earlier" : "later");
}

int evidence_of_collectives(struct evidence *evidence, const struct sequence_spill *spill,
			    struct error *error)
{
	struct comparing comparing = { evidence, spill,
				       .groups =
					       xcalloc(evidence->clocks.count, sizeof(uint32_t)) };
	struct member *pivot;
	int failure = 0;

	for (size_t i = 0; i < evidence->clocks.count; i++)
		comparing.groups[i] = evidence->clocks.items[i].root;
	for (size_t i = 0; i < evidence->leaf_count; i++)
		if (evidence->leaves[i].sequence.count && leaf_is_witness(&evidence->leaves[i]))
			vec_push(&comparing.members, (struct member){ &evidence->leaves[i] });
	vec_sort(&comparing.members, by_waiting);
	for (int round = 0;
	     round < MOST_PIVOTS && !failure && (pivot = choose_pivot(&comparing, round)); round++)
		failure = run_round(&comparing, pivot, round, error);
	vec_for_each(member, &comparing.members)
		if (member->match && !are_joined(&comparing, member->leaf, member->partner))
			explain(member);
	if (comparing.assumed) {
		free(comparing.assumed->doubt);
		comparing.assumed->doubt = xstrdup(
			"collectives that do not say their group were taken to be of all "
			"ranks; if the ranks were in separate groups, as a pipeline's stages "
			"are, the moves and their uncertainty are wrong, so give --refine tcp");
	}
	vec_free(&comparing.members);
	vec_free(&comparing.pivot.beats);
	vec_free(&comparing.other.beats);
	vec_free(&comparing.bounds);
	free(comparing.groups);
	return failure;
}
