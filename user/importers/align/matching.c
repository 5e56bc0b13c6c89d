/*
 * Finds which collective of one rank is which of another. A loop looks the same when shifted by
 * whole steps, and so does another run of it. But ranks that wait for each other share their
 * jitter: the gaps between the ends agree far better under the right shift than under any other.
 */
#include <math.h>
#include <sys/param.h>

#include "importers/align/pairing.h"

#define FEWEST_FOR_JITTER 10
/* Two runs on the same data share jitter too, and take this long to wander apart. */
#define FEWEST_FOR_ANY_CLOCKS 20
/* Gaps that differ by less are equal. */
#define NOISE 1e3F
/* Scores are in bits. This is the deviation of one for normal errors. */
#define LEAST_DEVIATION 1.6
/* In standard errors: above what chance gives the best of all shifts, and above any rival. */
#define BEYOND_CHANCE 2.5
#define BEYOND_RIVAL 3.0
#define ENOUGH_ALIKE 8
#define ENOUGH_FOR_PLAUSIBLE 64
#define MOST_TRIES 256
/* Wall clocks that agree this well confirm even a few numbered steps. */
#define CLOSE_CLOCKS 100e6

struct score {
	float mean, error; /* of how much the gaps differ; `error` is 0 if there are too few */
	bool is_alike;
};

struct matching {
	const struct side *first, *second;
	ptrdiff_t lowest, highest; /* shifts */
	struct score *scores;      /* from the lowest */
};

static struct pairs judged(const struct matching *matching, ptrdiff_t shift)
{
	return pairs_at(matching->first, matching->second, shift, PAIRS_TO_JUDGE);
}

/* Up to a constant, and to a tenth of a bit. */
static float quick_log2(float value)
{
	int32_t bits;

	memcpy(&bits, &value, sizeof(bits));
	return (float)(bits - (127 << 23)) / (1 << 23);
}

static struct score score_of(const struct pairs *pairs)
{
	const struct beat *a = pairs->beats[0], *b = pairs->beats[1];
	struct score score = { .is_alike = pairs_are_alike(pairs) };
	double sum = 0, squares = 0, count = (double)pairs->count - 1;

	if (pairs->count < FEWEST_FOR_JITTER)
		return score;
	for (size_t i = 1; i < pairs->count; i++) {
		int64_t difference = (int64_t)(a[i].end - a[i - 1].end - b[i].end + b[i - 1].end);
		double bits = quick_log2(NOISE + fabsf((float)difference));

		sum += bits;
		squares += bits * bits;
	}

	double mean = sum / count, deviation = sqrt(MAX(squares / count - mean * mean, 0));

	score.mean = (float)mean;
	score.error = (float)(MAX(deviation, LEAST_DEVIATION) / sqrt(count));
	return score;
}

/* What a wrong shift scores. NaN if there are too few to tell. */
static double usual_score(const struct score *scores, size_t count)
{
	VEC(double) means = { 0 };

	for (int any = 0; any <= 1 && means.count < ENOUGH_ALIKE; any++) {
		means.count = 0;
		for (size_t i = 0; i < count; i++)
			if (scores[i].error > 0 && (any || scores[i].is_alike))
				vec_push(&means, scores[i].mean);
	}

	double usual = means.count >= SHORTEST_SEQUENCE ? median_of(means.items, means.count) : NAN;

	vec_free(&means);
	return usual;
}

static double significance(const struct score *score, double usual)
{
	return score->is_alike && score->error > 0 ? (usual - score->mean) / score->error : 0;
}

/* Whether one offset lets every pair overlap, and it is where other evidence puts it. */
static bool is_possible(const struct pairs *pairs, const struct range *known)
{
	double time = leaf_time(pairs->leaves[0], pairs->beats[0]->end);
	bound_list bounds = { 0 };
	struct link link = { 0 };

	if (known) {
		vec_push(&bounds, (struct bound){ time, known->low, false });
		vec_push(&bounds, (struct bound){ time, known->high, true });
	}
	pairs_add_bounds(pairs, &bounds);

	bool fits = link_fit(&link, &bounds);

	link_free(&link);
	vec_free(&bounds);
	return fits;
}

static bool is_plausible(const struct matching *matching, const struct score *score)
{
	struct pairs pairs = judged(matching, matching->lowest + (score - matching->scores));

	return is_possible(&pairs, NULL) && pairs_keep_together(&pairs);
}

/* If so, they are not two runs that followed each other. */
static bool wall_clocks_allow(const struct pairs *pairs)
{
	double span = (double)(pairs->beats[0][pairs->count - 1].end - pairs->beats[0]->start);

	if (pairs->leaves[0]->part.aligned_by == ALIGNED_BY_NOTHING ||
	    pairs->leaves[1]->part.aligned_by == ALIGNED_BY_NOTHING)
		return false;
	return fabs(pairs_offset(pairs)) <=
	       MAX(CLOSE_CLOCKS, pairs->count >= FEWEST_FOR_JITTER ? span : 0);
}

static bool match_by_jitter(const struct matching *matching, ptrdiff_t *shift)
{
	size_t count = matching->highest - matching->lowest + 1;
	const struct score *scores = matching->scores, *best = scores;
	double usual = usual_score(scores, count), chance = sqrt(2 * log((double)count));

	for (const struct score *score = scores; score < scores + count; score++)
		if (significance(score, usual) > significance(best, usual))
			best = score;
	if (!(significance(best, usual) >= chance + BEYOND_CHANCE) || !is_plausible(matching, best))
		return false;
	*shift = matching->lowest + (best - scores);

	struct pairs pairs = judged(matching, *shift);
	/* With fewer pairs, a wrong shift is plausible too often to be singled out by that. */
	size_t tries = pairs.count >= ENOUGH_FOR_PLAUSIBLE ? MOST_TRIES : 0;

	if (pairs.count < FEWEST_FOR_ANY_CLOCKS && !wall_clocks_allow(&pairs))
		return false;
	/* A pattern that repeats makes many shifts better than the usual one. */
	for (const struct score *rival = scores; rival < scores + count; rival++)
		if (rival != best && significance(rival, usual) >= BEYOND_RIVAL &&
		    rival->mean - best->mean < BEYOND_RIVAL * hypotf(rival->error, best->error) &&
		    (!tries-- || is_plausible(matching, rival)))
			return false;
	return true;
}

static bool match_by_bounds(const struct matching *matching, const struct range *known,
			    ptrdiff_t *shift)
{
	size_t tries = 0, found = 0;

	for (ptrdiff_t at = matching->lowest; at <= matching->highest && found < 2; at++) {
		struct pairs pairs = judged(matching, at), one = pairs;

		one.count = 1;
		if (!matching->scores[at - matching->lowest].is_alike || !is_possible(&one, known))
			continue;
		if (++tries > MOST_TRIES)
			return false;
		if (is_possible(&pairs, known)) {
			found++;
			*shift = at;
		}
	}
	if (found != 1)
		return false;

	struct pairs pairs = judged(matching, *shift);

	return pairs.count >= FEWEST_FOR_JITTER && pairs_keep_together(&pairs);
}

/* By the first collective of the first step that both have. */
static bool find_common_step(const struct matching *matching, ptrdiff_t *shift)
{
	const beat_list *a = &matching->first->beats, *b = &matching->second->beats;

	for (size_t i = 0, j = 0; i < a->count && j < b->count;) {
		uint32_t first = a->items[i].step, second = b->items[j].step;

		if (first && first == second) {
			*shift = (ptrdiff_t)i - (ptrdiff_t)j;
			return *shift >= matching->lowest && *shift <= matching->highest;
		}
		if (first <= second)
			i++;
		else
			j++;
	}
	return false;
}

/* Another run has the same numbers, so they count only where the wall clocks roughly agree. */
static enum match match_by_steps(const struct matching *matching, ptrdiff_t *shift)
{
	if (!find_common_step(matching, shift))
		return MATCH_AMBIGUOUS;

	struct pairs pairs = judged(matching, *shift);

	if (!pairs_are_alike(&pairs) || !is_possible(&pairs, NULL) ||
	    (pairs.count >= FEWEST_FOR_JITTER && !pairs_keep_together(&pairs)))
		return MATCH_AMBIGUOUS;
	return wall_clocks_allow(&pairs) ? MATCH_FOUND : MATCH_BY_STEPS_ALONE;
}

enum match match_sides(const struct side *first, const struct side *second,
		       const struct range *known, ptrdiff_t *shift)
{
	struct matching matching = { first, second,
				     SHORTEST_SEQUENCE - (ptrdiff_t)second->beats.count,
				     (ptrdiff_t)first->beats.count - SHORTEST_SEQUENCE };
	bool are_ranks = first->leaf->sequence.has_rank && second->leaf->sequence.has_rank;
	enum match match = MATCH_NONE;

	matching.scores = xcalloc(matching.highest - matching.lowest + 1, sizeof(struct score));
	for (ptrdiff_t at = matching.lowest; at <= matching.highest; at++) {
		struct pairs pairs = judged(&matching, at);
		struct score *score = &matching.scores[at - matching.lowest];

		*score = score_of(&pairs);
		match = score->is_alike ? MATCH_AMBIGUOUS : match;
	}
	if (match && (match_by_jitter(&matching, shift) ||
		      (are_ranks && known && match_by_bounds(&matching, known, shift))))
		match = MATCH_FOUND;
	else if (match && are_ranks && !known)
		match = match_by_steps(&matching, shift);
	free(matching.scores);
	return match;
}
