#include "importers/align/refine.h"

#include <sys/param.h>

#include "importers/align/evidence.h"

static const struct host_clock unused_clock = { { INFINITY, -INFINITY } };

static void find_clocks(struct evidence *evidence)
{
	for (size_t i = 0; i < evidence->leaf_count; i++) {
		struct leaf *leaf = &evidence->leaves[i];
		uint64_t own = part_uncertainty(&leaf->part);

		if (i == 0 || leaf->is_free) {
			leaf->clock = (uint32_t)evidence->clocks.count;
			leaf->slack = 0;
			vec_push(&evidence->clocks, unused_clock);
		} else {
			leaf->clock = leaf->base->clock;
			leaf->slack = own == UNCERTAIN ? INFINITY : leaf->base->slack + (double)own;
		}

		struct range *window = &evidence->clocks.items[leaf->clock].window;
		double end = leaf_time(leaf, leaf->clocks.start + leaf->clocks.duration);

		if (leaf_is_witness(leaf))
			*window = (struct range){ MIN(window->low, (double)leaf->start),
						  MAX(window->high, end) };
	}
}

void evidence_add(struct evidence *evidence, struct link link, const bound_list *bounds)
{
	size_t uppers = 0;

	vec_for_each(bound, bounds)
		uppers += bound->is_upper;
	if (!uppers || uppers == bounds->count)
		return;
	if (link_fit_loosely(&link, bounds))
		vec_push(&evidence->links, link);
	else
		graph_refute(evidence->clocks.items, &link);
}

/* The prober's clock is one more, on which nothing was recorded. */
static void evidence_of_round_trips(struct evidence *evidence)
{
	struct link link = { .second = (uint32_t)evidence->clocks.count,
			     .method = REFINED_BY_ROUND_TRIPS };
	bound_list *bounds = xcalloc(link.second, sizeof(*bounds));
	uint64_t zero = 0;

	vec_push(&evidence->clocks, unused_clock);
	for (size_t i = 0; i < evidence->leaf_count * 2; i++) {
		const struct leaf *leaf = &evidence->leaves[i / 2];
		const struct clock_probe *probe = &leaf->probes[i % 2];

		if (!probe->error_ns || !leaf_is_witness(leaf))
			continue;
		zero = zero ?: probe->prober_ns;

		double own = leaf_time(leaf, probe->own_ns);
		double prober = (double)(int64_t)(probe->prober_ns - zero);
		double slack = (double)probe->error_ns + leaf->slack;

		vec_push(&bounds[leaf->clock], first_then_second(own, prober, slack));
		vec_push(&bounds[leaf->clock], second_then_first(prober, own, slack));
	}
	for (; link.first < link.second; link.first++) {
		evidence_add(evidence, link, &bounds[link.first]);
		vec_free(&bounds[link.first]);
	}
	free(bounds);
}

/* NULL for the prober's. */
static const struct leaf *head_of(const struct evidence *evidence, uint32_t clock)
{
	for (size_t i = 0; i < evidence->leaf_count; i++)
		if (evidence->leaves[i].clock == clock)
			return &evidence->leaves[i];
	return NULL;
}

static void note_refuted(const struct evidence *evidence, struct leaf *head)
{
	static const char *const subjects[REFINEMENTS] = {
		[REFINED_BY_ROUND_TRIPS] = "round trips",
		[REFINED_BY_TCP] = "TCP segments",
		[REFINED_BY_COLLECTIVES] = "collectives",
	};
	const struct host_clock *clock = &evidence->clocks.items[head->clock];
	const struct leaf *other = head_of(evidence, clock->refuted_with);

	free(head->doubt);
	head->doubt = xasprintf("its %s with %s contradict each other or the other evidence, and "
				"were left out; a clock may have jumped, so the stated uncertainty "
				"may not hold",
				subjects[clock->refuted],
				other ? other->name : "the host that probed it");
}

static void correct(const struct evidence *evidence, struct leaf *head)
{
	const struct host_clock *clock = &evidence->clocks.items[head->clock];
	const struct leaf *root = head_of(evidence, clock->root);
	double lag = graph_time(clock, (double)head->start) - (double)root->start;
	double drift = 1 / (1 - clock->correction.drift) - 1;
	struct part *part = &head->part;

	if (!(fabs(lag) < (double)FARTHEST && clock->uncertainty < (double)FARTHEST &&
	      fabs(drift) <= MOST_PART_DRIFT))
		return;
	if (root->part.aligned_by == ALIGNED_BY_NOTHING)
		part->aligned_by = ALIGNED_BY_NOTHING;
	part->aligned_to = root->part.number;
	part->refined_by = clock->method;
	part->correction_ns = llround(lag) - part_lag(part, &head->clocks, &root->clocks, 0);
	part->drift = drift;
	part->uncertainty_ns = (uint64_t)ceil(clock->uncertainty) + 1;
}

static void solve(struct evidence *evidence)
{
	graph_solve(evidence->clocks.items, evidence->clocks.count, &evidence->links);
}

int refine_clocks(struct leaf *leaves, size_t count, unsigned methods,
		  const struct sequence_spill *spill, struct error *error)
{
	struct evidence evidence = { leaves, count };
	int failure = 0;

	find_clocks(&evidence);
	methods = evidence.clocks.count > 1 ? methods : 0;
	if (methods & 1U << REFINED_BY_ROUND_TRIPS)
		evidence_of_round_trips(&evidence);
	if (methods & 1U << REFINED_BY_TCP)
		failure = evidence_of_segments(&evidence, error);
	solve(&evidence);
	if (methods & 1U << REFINED_BY_COLLECTIVES && !failure) {
		failure = evidence_of_collectives(&evidence, spill, error);
		solve(&evidence);
	}
	for (struct leaf *leaf = leaves; leaf < leaves + count && !failure; leaf++) {
		const struct host_clock *clock = &evidence.clocks.items[leaf->clock];

		if (leaf->base && !leaf->is_free)
			continue;
		if (clock->method)
			correct(&evidence, leaf);
		if (clock->refuted)
			note_refuted(&evidence, leaf);
	}
	vec_for_each(link, &evidence.links)
		link_free(link);
	vec_free(&evidence.links);
	vec_free(&evidence.clocks);
	return failure;
}
