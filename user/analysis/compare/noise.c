#include "analysis/compare/noise.h"

#include <math.h>

#include "base/vec.h"

/* How much one call may differ from the next, where that was not measured. */
#define ASSUMED_SHARE 0.15
#define ASSUMED_NS 50e3
/* Ten slices cannot tell a higher correlation from this. */
#define MOST_CORRELATION 0.5
/* A run can shift all of its calls at once, so a looser likeness gives false alarms. */
#define SCATTER_OF_A_COPY 0.001

struct slice slices_total(const struct slices *slices)
{
	struct slice total = { 0 };

	for (unsigned i = 0; i < SLICES; i++) {
		total.ns += slices->at[i].ns;
		total.count += slices->at[i].count;
		total.queued_ns += slices->at[i].queued_ns;
	}
	return total;
}

void slices_remove_queueing(struct slices *slices)
{
	for (unsigned i = 0; i < SLICES; i++)
		slices->at[i].ns -= slices->at[i].queued_ns;
}

static unsigned gather(const struct slices *slices, struct slice used[SLICES])
{
	unsigned count = 0;

	for (unsigned i = 0; i < SLICES; i++)
		if (slices->at[i].count > 0)
			used[count++] = slices->at[i];
	return count;
}

/* Their sum of squares, raised where neighbours agree: a run that drifts says less of the next. */
static double spread(const double *deviations, unsigned count)
{
	double squares = 0, products = 0;

	for (unsigned i = 0; i < count; i++) {
		squares += deviations[i] * deviations[i];
		products += i ? deviations[i] * deviations[i - 1] : 0;
	}

	double correlation = products > 0 ? fmin(products / squares, MOST_CORRELATION) : 0;

	return squares * (1 + correlation) / (1 - correlation);
}

struct estimate estimate_mean(const struct slices *slices)
{
	struct slice used[SLICES], total = slices_total(slices);
	unsigned count = gather(slices, used);
	double deviations[SLICES];

	if (!count)
		return (struct estimate){ .ns = NAN };

	struct estimate mean = { total.ns / total.count, .slice_size = total.count / count };

	for (unsigned i = 0; i < count; i++)
		deviations[i] = (used[i].ns - mean.ns * used[i].count) / mean.slice_size;

	double error = count > 1 ? sqrt(spread(deviations, count) / count / (count - 1)) : 0;

	mean.slices = count;
	mean.scatter = count > 1 ? error * sqrt(total.count) : NAN;
	if (count < FEWEST_SLICES) {
		mean.assumed =
			fmax((ASSUMED_SHARE * mean.ns + ASSUMED_NS) / sqrt(total.count), 3 * error);
	} else {
		mean.error = error;
		mean.freedom = count - 1;
	}
	return mean;
}

void estimates_pair(const struct slices *a, const struct slices *b, struct estimate *mean_a,
		    struct estimate *mean_b)
{
	struct slices apart = *b;

	if (mean_a->slices < FEWEST_SLICES || !(mean_a->ns > 0))
		return;
	for (unsigned i = 0; i < SLICES; i++) {
		if (a->at[i].count != b->at[i].count)
			return;
		apart.at[i].ns += mean_b->ns * (b->at[i].count - a->at[i].ns / mean_a->ns);
	}

	struct estimate paired = estimate_mean(&apart);

	if (paired.scatter < SCATTER_OF_A_COPY * paired.ns) {
		mean_a->error = mean_a->scatter = 0;
		*mean_b = paired;
	}
}

static int ascending(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

/* The error is Yuen's, from the slices with the outer ones pulled in. */
struct estimate estimate_trimmed(const struct slices *slices)
{
	struct estimate trimmed = estimate_mean(slices);
	struct slice used[SLICES];
	unsigned count = gather(slices, used), cut = count / 5, kept = count - 2 * cut;
	double sorted[SLICES], pulled[SLICES], sum = 0, pulled_sum = 0;

	if (count < FEWEST_SLICES)
		return trimmed;
	for (unsigned i = 0; i < count; i++)
		sorted[i] = pulled[i] = used[i].ns / used[i].count;
	qsort(sorted, count, sizeof(*sorted), ascending);
	for (unsigned i = 0; i < count; i++) {
		pulled[i] = fmin(fmax(pulled[i], sorted[cut]), sorted[count - 1 - cut]);
		pulled_sum += pulled[i];
		sum += i >= cut && i < count - cut ? sorted[i] : 0;
	}
	for (unsigned i = 0; i < count; i++)
		pulled[i] -= pulled_sum / count;
	trimmed.ns = sum / kept;
	trimmed.error = sqrt(spread(pulled, count) / kept / (kept - 1));
	trimmed.freedom = kept - 1;
	return trimmed;
}

/* The chance that Student's t exceeds sqrt(freedom) * tan(angle), by its finite series. */
static double upper_tail(double angle, unsigned freedom)
{
	bool odd = freedom % 2;
	double cosine = cos(angle), term = odd ? cosine : 1, sum = 0;

	for (unsigned power = odd; power + 2 <= freedom; power += 2) {
		sum += term;
		term *= cosine * cosine * (power + 1) / (power + 2);
	}
	sum *= sin(angle);
	return (1 - (odd ? (angle + sum) / M_PI_2 : sum)) / 2;
}

struct confidence confidence_of(double chance)
{
	struct confidence confidence = { chance };

	for (unsigned freedom = 1; freedom < ARRAY_SIZE(confidence.quantiles); freedom++) {
		double low = 0, high = M_PI_2;

		for (int round = 0; round < 48; round++) {
			double middle = (low + high) / 2;

			*(upper_tail(middle, freedom) > chance ? &low : &high) = middle;
		}
		confidence.quantiles[freedom] = sqrt(freedom) * tan(high);
	}
	return confidence;
}

double noise_between(const struct estimate *a, const struct estimate *b,
		     const struct confidence *confidence)
{
	double assumed = hypot(a->assumed, b->assumed), error = hypot(a->error, b->error);

	if (!(error > 0))
		return assumed;

	/* Welch's, which is at most the sum of the two. */
	double freedom = 1 / (pow(a->error / error, 4) / fmax(a->freedom, 1) +
			      pow(b->error / error, 4) / fmax(b->freedom, 1));

	return hypot(assumed, error * confidence->quantiles[lround(freedom)]);
}

double scatter_between(const struct estimate *a, const struct estimate *b,
		       const struct confidence *confidence)
{
	if (a->slices < 2 || b->slices < 2)
		return INFINITY;
	return hypot(a->scatter, b->scatter) * confidence->quantiles[a->slices + b->slices - 2];
}
