#include "importers/align/clones.h"

#include "base/units.h"
#include "importers/align/link.h"
#include "importers/align/segments.h"

/* Two CPUs' readings of one clock agree far better. */
#define READING_ERROR 10e3
#define FEWEST_EARLY 3
/* Between the wall clock and the boot clock, which only a step of the former moves apart. */
#define SMALLEST_STEP 10e6

/* Of the segments that a leaf got from others with its boot id. */
struct tally {
	size_t all, early;
};

struct search {
	const struct leaf *leaves;
	struct tally *tallies;
};

static double difference(uint64_t a, uint64_t b)
{
	return (double)(int64_t)(a - b);
}

static bool share_boot(const struct leaf *a, const struct leaf *b)
{
	return a != b && *a->boot && strcmp(a->boot, b->boot) == 0;
}

static void count_segment(void *context, const struct sighting *sent, const struct sighting *got)
{
	struct search *search = context;
	const struct leaf *from = &search->leaves[sent->leaf], *to = &search->leaves[got->leaf];
	double trip = difference(to->clocks.start, from->clocks.start) + got->time - sent->time;

	if (!share_boot(from, to))
		return;
	search->tallies[got->leaf].all++;
	search->tallies[got->leaf].early += trip < -READING_ERROR;
}

static bool probes_disagree(const struct clock_probe *a, const struct clock_probe *b)
{
	double passed = difference(a->prober_ns, b->prober_ns);

	return a->error_ns && b->error_ns &&
	       fabs(difference(a->own_ns, b->own_ns) - passed) >
		       (double)(a->error_ns + b->error_ns) + fabs(passed) * MOST_PART_DRIFT +
			       READING_ERROR;
}

static void tell_apart(struct leaf *leaves, size_t count, char *boot)
{
	for (struct leaf *leaf = leaves; leaf < leaves + count; leaf++) {
		if (!leaf->is_root || strcmp(leaf->boot, boot) != 0)
			continue;
		leaf->part.is_clone = true;
		free(leaf->boot);
		leaf->boot = part_boot_id(&leaf->part, boot);
	}
	free(boot);
}

int clones_find(struct leaf *leaves, size_t count, unsigned methods, struct error *error)
{
	struct search search = { leaves, xcalloc(count, sizeof(struct tally)) };
	bool is_shared = false;
	int failure = 0;

	for (struct leaf *leaf = leaves; leaf < leaves + count; leaf++) {
		for (const struct leaf *other = leaves; other < leaf; other++) {
			if (!share_boot(leaf, other))
				continue;
			is_shared = true;
			if (methods & 1U << REFINED_BY_ROUND_TRIPS &&
			    probes_disagree(leaf->probes, other->probes))
				tell_apart(leaves, count, xstrdup(leaf->boot));
		}
	}
	if (is_shared && methods & 1U << REFINED_BY_TCP)
		failure = segments_visit(leaves, count, count_segment, &search, error);
	for (size_t i = 0; i < count; i++)
		if (search.tallies[i].early >= FEWEST_EARLY && !leaves[i].part.is_clone &&
		    search.tallies[i].early * 2 > search.tallies[i].all)
			tell_apart(leaves, count, xstrdup(leaves[i].boot));
	free(search.tallies);
	return failure;
}

static bool overlap(const struct leaf *leaf, const struct leaf *base, double lag)
{
	return lag < (double)base->clocks.duration && -lag < (double)leaf->clocks.duration;
}

void clones_suspect(struct leaf *leaf, const struct leaf *base)
{
	double by_boot = difference(leaf->clocks.start, base->clocks.start);
	double by_wall = difference(leaf->clocks.start_unix_ns, base->clocks.start_unix_ns);

	if (!leaf->is_capture || !base->is_capture || fabs(by_wall - by_boot) < SMALLEST_STEP ||
	    !(overlap(leaf, base, by_boot) || overlap(leaf, base, by_wall)))
		return;
	free(leaf->doubt);
	leaf->doubt =
		xasprintf("it has the boot id of %s and is taken for the same host, but their "
			  "wall clocks differ by %s; unless that clock was set meanwhile, they "
			  "are clones of one machine, and only --offset can place it",
			  base->name, format_duration((uint64_t)fabs(by_wall - by_boot)).text);
}
