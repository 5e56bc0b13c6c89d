/*
 * Compares ranks that share no clock, or were not recorded at one time. All leave a collective
 * together, so the rank that spends least time in it is the one that came last.
 */
#include <sys/param.h>

#include "analysis/ranks/lineup.h"

#define MOST_KINDS 64
#define FEWEST_VISITS 3

struct sum {
	uint64_t count, ns;
};

struct kind {
	struct sum *sums; /* by place */
	/* The mean durations of the rank with the shortest, and of the early ranks. */
	uint64_t shortest_ns, early_ns;
	uint64_t culprit; /* 0 if there are no two ranks to compare */
};

static bool is_comparable(const struct seat *seat, const struct visit *visit)
{
	return visit->synchronizes && !visit->unfinished && visit->start >= seat->counted_from;
}

static void add_up(struct lineup *lineup, const struct seat *seat, struct table *kinds)
{
	struct sorter_reader reader;
	struct visit visit;

	for (lineup_open(lineup, seat, VISITS, &reader, &visit); reader.valid;
	     sorter_next(&reader)) {
		if (!is_comparable(seat, &visit) ||
		    (kinds->count == MOST_KINDS && !table_get(kinds, &visit.kind)))
			continue;

		struct kind *kind = table_put(kinds, &visit.kind);

		kind->sums = kind->sums ?: xcalloc(lineup->seats.count, sizeof(*kind->sums));
		kind->sums[seat->place].count++;
		add_saturating(&kind->sums[seat->place].ns, visit.end - visit.start);
	}
	sorter_close(&reader);
}

/* 0 if there are too few. */
static uint64_t mean_of(const struct kind *kind, const struct seat *seat)
{
	const struct sum *sum = &kind->sums[seat->place];

	return sum->count >= FEWEST_VISITS ? MAX(sum->ns / sum->count, 1) : 0;
}

static void find_shortest(const struct lineup *lineup, struct kind *kind)
{
	VEC(int64_t) arrivals = { 0 };

	vec_for_each(seat, &lineup->seats) {
		uint64_t mean = mean_of(kind, seat);

		if (!mean)
			continue;
		vec_push(&arrivals, -(int64_t)mean);
		if (!kind->culprit || mean < kind->shortest_ns) {
			kind->shortest_ns = mean;
			kind->culprit = seat->place + 1;
		}
	}
	if (arrivals.count > 1)
		kind->early_ns = (uint64_t)-lower_quartile(arrivals.items, arrivals.count);
	else
		kind->culprit = 0;
	vec_free(&arrivals);
}

static void compare_visit(struct lineup *lineup, struct seat *seat, const struct kind *kind,
			  struct visit *visit)
{
	uint64_t mean = mean_of(kind, seat), spread = kind->early_ns - kind->shortest_ns;

	if (!mean)
		return;

	double waiting = 1 - (double)kind->shortest_ns / (double)mean;
	uint64_t wait = (uint64_t)(waiting * (double)(visit->end - visit->start));

	visit->meeting = ++lineup->meetings;
	visit->arrival = wait ? visit->start + wait : 0;
	if (spread <= TOGETHER_NS)
		return;
	visit->culprit = kind->culprit;
	lineup_note_lateness(lineup, seat, visit, kind->early_ns - MIN(kind->early_ns, mean),
			     spread);
}

void durations_compare(struct lineup *lineup)
{
	struct table kinds = TABLE_OF(uint64_t, struct kind);
	struct sorter_reader reader;
	struct visit visit;
	struct kind *kind;

	vec_for_each(seat, &lineup->seats)
		add_up(lineup, seat, &kinds);
	for (size_t at = 0; (kind = table_next(&kinds, &at, NULL));)
		find_shortest(lineup, kind);
	vec_for_each(seat, &lineup->seats) {
		for (lineup_open(lineup, seat, VISITS, &reader, &visit); reader.valid;
		     sorter_next(&reader)) {
			kind = is_comparable(seat, &visit) ? table_get(&kinds, &visit.kind) : NULL;
			if (kind && kind->culprit)
				compare_visit(lineup, seat, kind, &visit);
			if (!visit.unfinished)
				lineup_settle(lineup, seat, &visit);
		}
		sorter_close(&reader);
	}
	for (size_t at = 0; (kind = table_next(&kinds, &at, NULL));)
		free(kind->sums);
	table_free(&kinds);
}
