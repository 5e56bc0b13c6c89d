#include "analysis/verdict/network/curves.h"

#include <math.h>
#include <sys/param.h>

#include "base/units.h"

#define READING_NS (100 * NS_PER_MS)
#define MAX_BINS 4096
#define FEWEST_STEADY_BINS 5
#define STEADY_LOW_TO_HIGH 0.8

struct known_series {
	track_id track;
	struct curve *curve; /* NULL until it is asked for */
};

void curves_init(struct curves *curves, struct timeline *timeline)
{
	*curves = (struct curves){ timeline, TABLE_OF(uint32_t[2], struct known_series) };
	for (track_id id = 0; id < timeline_track_count(timeline); id++) {
		const struct track *track = timeline_track_at(timeline, id);

		if (track->kind == TRACK_COUNTER && track->index)
			*(struct known_series *)table_put(&curves->tracks,
							  (uint32_t[]){ track->pid, track->name }) =
				(struct known_series){ id };
	}
}

void curves_free(struct curves *curves)
{
	size_t position = 0;

	for (struct known_series *known; (known = table_next(&curves->tracks, &position, NULL));)
		free(known->curve);
	table_free(&curves->tracks);
}

/* Times are from the curve's start. */
static void spread(const struct curve *curve, double *means, uint64_t from, uint64_t to,
		   double value)
{
	while (isfinite(value) && from < to && from / curve->bin_ns < curve->bins) {
		uint64_t part = MIN(to - from, curve->bin_ns - from % curve->bin_ns);

		means[from / curve->bin_ns] += value * (double)part / (double)curve->bin_ns;
		from += part;
	}
}

static int ascending(const void *left, const void *right)
{
	return COMPARE(*(const double *)left, *(const double *)right);
}

/* It sorts `means`. */
static void find_shape(struct curve *curve, double *means)
{
	size_t count = curve->bins;

	for (; count && !(means[0] > 0); count--)
		means++;
	while (count && !(means[count - 1] > 0))
		count--;
	/* The first and the last may be only partly filled. */
	if (count >= FEWEST_STEADY_BINS + 2) {
		means++;
		count -= 2;
	}
	if (!count)
		return;
	qsort(means, count, sizeof(*means), ascending);

	size_t idle = 0;

	while (idle + 1 < count && !(means[idle] > 0))
		idle++;
	curve->high = means[count - 1 - (count - idle) / 5];
	curve->is_steady = count >= FEWEST_STEADY_BINS && !idle &&
			   means[count / 5] >= STEADY_LOW_TO_HIGH * curve->high;
}

static struct curve *read_curve(struct curves *curves, track_id track)
{
	const struct timeline_info *info = timeline_info(curves->timeline);
	uint64_t length = info->end - info->start, since = 0;
	uint64_t bin_ns = MAX(READING_NS, length / MAX_BINS + 1);
	size_t bins = length / bin_ns + 1;
	struct curve *curve = xcalloc(1, sizeof(*curve) + (bins + 1) * sizeof(double));
	struct timeline_cursor *cursor = timeline_cursor_open(curves->timeline, track);
	double *means = xcalloc(bins, sizeof(*means)), value = 0;

	*curve = (struct curve){ info->start, bin_ns, bins };
	for (const struct event *sample; (sample = timeline_cursor_next(cursor));) {
		spread(curve, means, since, sample->start - info->start, value);
		since = sample->start - info->start;
		value = sample->value;
	}
	/* The last sample fills its bin, so that the end of the recording is not read as a lull. */
	spread(curve, means, since, UINT64_MAX, value);

	int failure = timeline_cursor_close(cursor, &curves->error);

	curves->failure = curves->failure ?: failure;
	for (size_t i = 0; i < bins; i++)
		curve->sums[i + 1] = curve->sums[i] + means[i];
	find_shape(curve, means);
	free(means);
	return curve;
}

const struct curve *curves_find(struct curves *curves, uint32_t pid, const char *owner,
				const char *what)
{
	if (!owner)
		return NULL;

	char *name = xasprintf("%s %s", owner, what);
	struct known_series *known = table_get(
		&curves->tracks, (uint32_t[]){ pid, timeline_intern(curves->timeline, name) });

	free(name);
	if (known && !known->curve)
		known->curve = read_curve(curves, known->track);
	return known ? known->curve : NULL;
}

static double place_of(const struct curve *curve, uint64_t time)
{
	return fmin((double)(MAX(time, curve->start) - curve->start) / (double)curve->bin_ns,
		    (double)curve->bins);
}

static double sum_before(const struct curve *curve, double place)
{
	size_t bin = MIN((size_t)place, curve->bins - 1);

	return curve->sums[bin] + (curve->sums[bin + 1] - curve->sums[bin]) * (place - (double)bin);
}

double curve_mean(const struct curve *curve, struct window window)
{
	if (!curve)
		return NAN;

	double from = place_of(curve, window.start), to = place_of(curve, window.end);

	return to > from ? (sum_before(curve, to) - sum_before(curve, from)) / (to - from) : 0;
}

struct window window_widen(struct window window)
{
	window.start -= MIN(window.start, READING_NS);
	window.end += MIN(UINT64_MAX - window.end, READING_NS);
	return window;
}
