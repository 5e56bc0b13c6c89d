#include "importers/align/pairing.h"

#include <math.h>
#include <sys/param.h>

/* How far a GPU's times may be from its host's. */
#define GPU_SLACK 20e3
#define PAIRS_IN_BLOCK 64
/* Distances that differ by less are equal. */
#define NOISE 5e3
#define FEWEST_FOR_DRIFT 16
/* About four standard errors of a median. */
#define CLEAR_DRIFT 10
#define SMALLEST_CLUSTER 4
/* A tenth of any smooth distribution spans about a tenth of its interquartile range. */
#define CLUSTER_TIGHTNESS 20

struct pairs pairs_at(const struct side *first, const struct side *second, ptrdiff_t shift,
		      size_t most)
{
	size_t a = MAX(shift, 0), b = MAX(-shift, 0);
	size_t count = MIN(first->beats.count - a, second->beats.count - b);

	return (struct pairs){ { first->leaf, second->leaf },
			       { first->beats.items + a, second->beats.items + b },
			       MIN(count, most) };
}

static double start_of(const struct pairs *pairs, int side, size_t i)
{
	return leaf_time(pairs->leaves[side], pairs->beats[side][i].start);
}

static double end_of(const struct pairs *pairs, int side, size_t i)
{
	return leaf_time(pairs->leaves[side], pairs->beats[side][i].end);
}

static double distance_of(const struct pairs *pairs, size_t i)
{
	return end_of(pairs, 0, i) - end_of(pairs, 1, i);
}

static double typical_distance(const struct pairs *pairs, size_t from, size_t count)
{
	double distances[PAIRS_TO_JUDGE];

	count = MIN(count, PAIRS_TO_JUDGE);
	for (size_t i = 0; i < count; i++)
		distances[i] = distance_of(pairs, from + i);
	return median_of(distances, count);
}

double pairs_offset(const struct pairs *pairs)
{
	return typical_distance(pairs, 0, pairs->count);
}

/* Not all, since concurrent ones may change places. */
bool pairs_are_alike(const struct pairs *pairs)
{
	size_t unlike = 0;

	for (size_t i = 0; i < pairs->count && unlike * 8 <= pairs->count; i++) {
		const struct beat *a = &pairs->beats[0][i], *b = &pairs->beats[1][i];

		unlike += a->operation != b->operation ||
			  (a->bytes && b->bytes && a->bytes != b->bytes);
	}
	return unlike * 8 <= pairs->count;
}

/* The median rate at which the ends part, over half of the pairs. `scatter` is that of one. */
static double drift_of_ends(const struct pairs *pairs, double *scatter)
{
	size_t half = pairs->count / 2;
	double *rates = xcalloc(half, sizeof(*rates));

	for (size_t i = 0; i < half; i++)
		rates[i] = (distance_of(pairs, i + half) - distance_of(pairs, i)) /
			   MAX(end_of(pairs, 0, i + half) - end_of(pairs, 0, i), 1);

	double drift = median_of(rates, half);

	for (size_t i = 0; i < half; i++)
		rates[i] = fabs(rates[i] - drift);
	*scatter = median_of(rates, half);
	free(rates);
	return MIN(MAX(drift, -MOST_DRIFT), MOST_DRIFT);
}

/* With the drift taken out. The caller frees them. */
static double *steady_distances(const struct pairs *pairs, double drift, double time)
{
	double *distances = xcalloc(pairs->count, sizeof(*distances));

	for (size_t i = 0; i < pairs->count; i++)
		distances[i] = distance_of(pairs, i) - drift * (end_of(pairs, 0, i) - time);
	return distances;
}

/* The mean logarithm of the change over `lag` pairs, which a few stalls do not sway. */
static double parting(const double *distances, size_t count, size_t lag)
{
	double sum = 0;

	for (size_t i = lag; i < count; i++)
		sum += log(NOISE + fabs(distances[i] - distances[i - lag]));
	return sum / (double)(count - lag);
}

/*
 * Noise has half the variance of its own changes, and a random walk a sixth of their sum. The limit
 * lies between. One stall can swamp both, so the typical change must not grow much with the lag
 * either.
 */
bool pairs_keep_together(const struct pairs *pairs)
{
	double scatter, drift = drift_of_ends(pairs, &scatter), count = (double)pairs->count;
	double *distances = steady_distances(pairs, drift, end_of(pairs, 0, 0));
	double sum = 0, squares = 0, changes = 0;

	for (size_t i = 1; i < pairs->count; i++) {
		sum += distances[i] - distances[0];
		squares += pow(distances[i] - distances[0], 2);
		changes += pow(distances[i] - distances[i - 1], 2);
	}

	double growth = parting(distances, pairs->count, pairs->count / 2) -
			parting(distances, pairs->count, 1);

	free(distances);
	return squares - sum * sum / count <=
		       changes * MIN(0.6 + count / 100, 1 + count / PAIRS_TO_JUDGE) +
			       count * NOISE * NOISE &&
	       growth < log(count) / 2.5;
}

/* One place out, the distances in a block add up to as much as the block lasts. */
void pairs_trim(struct pairs *pairs)
{
	for (size_t from = PAIRS_IN_BLOCK; from < pairs->count; from += PAIRS_IN_BLOCK) {
		size_t to = MIN(from + PAIRS_IN_BLOCK, pairs->count);
		double usual = typical_distance(pairs, from - PAIRS_IN_BLOCK, PAIRS_IN_BLOCK);
		double sum = 0;

		for (size_t i = from; i < to; i++)
			sum += distance_of(pairs, i) - usual;
		if (fabs(sum) > (end_of(pairs, 0, to - 1) - end_of(pairs, 0, from - 1)) / 2)
			pairs->count = MAX(from - PAIRS_IN_BLOCK, PAIRS_IN_BLOCK);
	}
}

void pairs_add_bounds(const struct pairs *pairs, bound_list *bounds)
{
	for (size_t i = 0; i < pairs->count; i++) {
		double slack =
			pairs->leaves[0]->slack + pairs->leaves[1]->slack +
			GPU_SLACK * (pairs->beats[0][i].is_on_gpu + pairs->beats[1][i].is_on_gpu);

		vec_push(bounds,
			 first_then_second(start_of(pairs, 0, i), end_of(pairs, 1, i), slack));
		vec_push(bounds,
			 second_then_first(start_of(pairs, 1, i), end_of(pairs, 0, i), slack));
	}
}

/*
 * Ranks that are not held up end together, so among scattered distances there may be a tight
 * cluster. False if there is none.
 */
static bool find_cluster(const struct pairs *pairs, double drift, double time, double *middle)
{
	size_t count = pairs->count, share = count / 10, best = 0;
	double *distances = steady_distances(pairs, drift, time);

	median_of(distances, count);
	for (size_t i = 0; i + share < count; i++)
		if (distances[i + share] - distances[i] < distances[best + share] - distances[best])
			best = i;

	bool is_tight = share >= SMALLEST_CLUSTER &&
			(distances[best + share] - distances[best]) * CLUSTER_TIGHTNESS <
				distances[count * 3 / 4] - distances[count / 4];

	*middle = distances[best + share / 2];
	free(distances);
	return is_tight;
}

/*
 * At its quickest, a collective ends about as soon after the last arrival on one rank as on
 * another. A rank that came last shows that time as its own shortest, so the offset lies that far
 * inside the bound which its starts give. If each is sometimes last, it lies in the middle.
 */
void pairs_guess(const struct pairs *pairs, struct link *link)
{
	double scatter, drift = drift_of_ends(pairs, &scatter), cluster;
	double low = -INFINITY, high = INFINITY, shortest[2] = { INFINITY, INFINITY };

	if (pairs->count < FEWEST_FOR_DRIFT ||
	    fabs(drift) * sqrt((double)pairs->count) < CLEAR_DRIFT * scatter)
		drift = link->guess.drift;
	for (size_t i = 0; i < pairs->count; i++) {
		double rise = drift * (end_of(pairs, 0, i) - link->time);

		low = MAX(low, start_of(pairs, 0, i) - end_of(pairs, 1, i) - rise);
		high = MIN(high, end_of(pairs, 0, i) - start_of(pairs, 1, i) - rise);
		for (int side = 0; side <= 1; side++)
			shortest[side] = MIN(shortest[side],
					     end_of(pairs, side, i) - start_of(pairs, side, i));
	}

	double inside = MIN(MIN(shortest[0], shortest[1]), (high - low) / 2);

	link->guess =
		(struct line){ shortest[0] <= shortest[1] ? low + inside : high - inside, drift };
	if (find_cluster(pairs, drift, link->time, &cluster) && cluster >= low && cluster <= high)
		link->guess.offset = cluster;
	link->spread = MAX(inside, 0) + pairs->leaves[0]->slack + pairs->leaves[1]->slack;
}
