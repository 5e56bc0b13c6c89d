#include "analysis/ranks/causes.h"

#include <sys/param.h>

#define MOST_DETAILS (1U << 16)
#define THE_OTHERS UINT32_MAX
/* Of a rank's time. */
#define LEAST_EXCESS 0.02
/* A scope, a function or a subject is named if it has this part of the excess. */
#define MAIN_PART 0.4

enum detail_facet {
	OF_ACTIVITY,
	OF_SUBJECT,
	OF_SCOPE,
	OF_FUNCTION,
	DETAIL_FACETS,
};

struct detail {
	uint32_t owner; /* a late rank's place, or THE_OTHERS */
	uint32_t kind, facet, value;
};

void causes_init(struct causes *causes, struct lineup *lineup)
{
	*causes = (struct causes){ lineup, xcalloc(lineup->seats.count, sizeof(*causes->own)),
				   TABLE_OF(struct detail, uint64_t) };
}

void causes_free(struct causes *causes)
{
	free(causes->own);
	table_free(&causes->details);
}

void causes_add(struct causes *causes, const struct seat *seat, const struct blame *blame,
		uint64_t ns)
{
	struct shares *own = &causes->own[seat->place];

	if (!blame) {
		add_saturating(&own->total_ns, ns);
		return;
	}
	shares_add(own, blame->kind, ns);

	const uint32_t values[] = { blame->activity, blame->subject, blame->scope,
				    blame->function };

	for (enum detail_facet facet = 0; facet < DETAIL_FACETS; facet++) {
		struct detail key = { seat->is_late ? seat->place : THE_OTHERS, blame->kind, facet,
				      values[facet] };
		uint64_t *sum = !key.value ? NULL
				: causes->details.count < MOST_DETAILS
					? table_put(&causes->details, &key)
					: table_get(&causes->details, &key);

		if (sum)
			add_saturating(sum, ns);
	}
}

static struct shares of_the_others(const struct causes *causes)
{
	struct shares sum = { 0 };

	vec_for_each(seat, &causes->lineup->seats) {
		const struct shares *own = &causes->own[seat->place];

		if (seat->is_late)
			continue;
		add_saturating(&sum.total_ns, own->total_ns);
		for (enum verdict_kind kind = 0; kind < VERDICT_KINDS; kind++)
			add_saturating(&sum.ns[kind], own->ns[kind]);
	}
	return sum;
}

static double size_of(struct excess excess)
{
	return excess.own - excess.others;
}

static void find_details(const struct causes *causes, const struct seat *late, uint64_t others_ns,
			 struct diagnosis *cause)
{
	struct excess largest[DETAIL_FACETS] = { 0 };
	const uint64_t *ns;
	struct detail key;

	for (size_t at = 0; (ns = table_next(&causes->details, &at, &key));) {
		if (key.owner != late->place || key.kind != cause->kind)
			continue;
		key.owner = THE_OTHERS;

		const uint64_t *theirs = table_get(&causes->details, &key);
		struct excess excess = { key.value,
					 (double)*ns / (double)causes->own[late->place].total_ns,
					 theirs ? (double)*theirs / (double)others_ns : 0 };

		if (size_of(excess) > size_of(largest[key.facet]) &&
		    (key.facet == OF_ACTIVITY ||
		     size_of(excess) >= MAIN_PART * size_of(cause->whole)))
			largest[key.facet] = excess;
	}
	cause->activity = largest[OF_ACTIVITY].value;
	cause->subject = largest[OF_SUBJECT];
	cause->scope = largest[OF_SCOPE];
	cause->function = largest[OF_FUNCTION];
}

/* Where every rank waits for a CPU in step with its work, one that works more also waits more. */
static double cost_of_more_work(const struct shares *own, const struct shares *others,
				enum verdict_kind kind)
{
	double theirs = shares_fraction(others, VERDICT_CPU_COMPUTE);
	double more = shares_fraction(own, VERDICT_CPU_COMPUTE) - theirs;

	if ((kind != VERDICT_CPU_CONTENTION && kind != VERDICT_CPU_THROTTLED) || more <= 0 ||
	    !theirs)
		return 0;
	return MIN(more / theirs * shares_fraction(others, kind),
		   MAX(shares_fraction(own, kind) - shares_fraction(others, kind), 0));
}

bool causes_find(const struct causes *causes, const struct seat *late, struct diagnosis *cause)
{
	const struct shares *own = &causes->own[late->place];
	struct shares others = of_the_others(causes);
	double largest = 0;

	*cause = (struct diagnosis){ 0 };
	if (!own->total_ns || !others.total_ns || late->shares_process)
		return false;
	for (enum verdict_kind kind = 0; kind < VERDICT_KINDS; kind++) {
		struct excess excess = { 0, shares_fraction(own, kind),
					 shares_fraction(&others, kind) };
		double size = size_of(excess) - cost_of_more_work(own, &others, kind);

		if (kind == VERDICT_CPU_COMPUTE)
			size += cost_of_more_work(own, &others, VERDICT_CPU_CONTENTION) +
				cost_of_more_work(own, &others, VERDICT_CPU_THROTTLED);
		if (size > largest) {
			largest = size;
			*cause = (struct diagnosis){ kind, excess };
		}
	}
	if (largest < LEAST_EXCESS)
		return false;
	find_details(causes, late, others.total_ns, cause);
	return true;
}
