#include "gpu/cupti/clock.h"

#include <math.h>
#include <sys/param.h>

/* Between two readings, a change of less than these two together is drift. */
#define LEAST_JUMP_NS 100e3
#define MOST_DRIFT 1e-3
#define ERAS_TO_TRY 8
/* A longer jump is a change of clock, as when CUPTI 13 takes up the wall clock. */
#define LONGEST_STEP_NS (365 * 86400e9)

void gpu_clock_add(struct gpu_clock *clock, const struct cupti_clock *reading)
{
	if (reading->cuptis && reading->ours <= INT64_MAX)
		vec_push(&clock->readings, *reading);
}

static int by_our_time(const void *a, const void *b)
{
	return COMPARE(((const struct cupti_clock *)a)->ours,
		       ((const struct cupti_clock *)b)->ours);
}

static int by_value(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

static double difference(uint64_t later, uint64_t earlier)
{
	return (double)(int64_t)(later - earlier);
}

static double slope_after(const struct cupti_clock *reading)
{
	return difference(reading[1].ours, reading->ours) /
	       difference(reading[1].cuptis, reading->cuptis);
}

/* The median, which a jump does not move. */
static double usual_slope(const struct gpu_clock *clock)
{
	VEC(double) slopes = { 0 };

	for (size_t i = 0; i + 1 < clock->readings.count; i++) {
		double slope = slope_after(&clock->readings.items[i]);

		if (isfinite(slope) && slope > 0)
			vec_push(&slopes, slope);
	}
	vec_sort(&slopes, by_value);

	double median = slopes.count ? slopes.items[slopes.count / 2] : 1;

	vec_free(&slopes);
	return median;
}

static bool jumps_after(const struct gpu_clock *clock, const struct cupti_clock *reading)
{
	double ours = difference(reading[1].ours, reading->ours);
	double ticks = difference(reading[1].cuptis, reading->cuptis);
	double doubt = (double)reading->spread + (double)reading[1].spread;

	return fabs(ticks * clock->ns_per_tick - ours) > LEAST_JUMP_NS + MOST_DRIFT * ours + doubt;
}

void gpu_clock_seal(struct gpu_clock *clock)
{
	vec_sort(&clock->readings, by_our_time);
	clock->ns_per_tick = usual_slope(clock);
	for (size_t i = 0; i < clock->readings.count; i++)
		if (!i || jumps_after(clock, &clock->readings.items[i - 1]))
			vec_push(&clock->eras, i);
}

static const struct cupti_clock *first_of(const struct gpu_clock *clock, size_t era)
{
	return clock->readings.items +
	       (era < clock->eras.count ? clock->eras.items[era] : clock->readings.count);
}

bool gpu_clock_was_set(const struct gpu_clock *clock)
{
	for (size_t era = 1; era < clock->eras.count; era++) {
		const struct cupti_clock *after = first_of(clock, era);

		if (fabs(difference(after->cuptis, after[-1].cuptis)) < LONGEST_STEP_NS)
			return true;
	}
	return false;
}

/* Along the line between the two readings around it, or from the nearest at the usual slope. */
static uint64_t time_in_era(const struct gpu_clock *clock, size_t era, uint64_t ticks)
{
	const struct cupti_clock *from = first_of(clock, era), *end = first_of(clock, era + 1);

	for (size_t count = end - from; count > 1; count -= count / 2)
		if (from[count / 2].cuptis <= ticks)
			from += count / 2;

	bool between = from + 1 < end && from->cuptis <= ticks && ticks < from[1].cuptis;
	double since = difference(ticks, from->cuptis) *
		       (between ? slope_after(from) : clock->ns_per_tick);

	return fabs(since) < 0x1p62 ? from->ours + llround(since) : 0;
}

/* The jump came at some time between two readings, and may belong to either side. */
static bool era_holds(const struct gpu_clock *clock, size_t era, uint64_t time)
{
	return (!era || time >= first_of(clock, era)[-1].ours) &&
	       (era + 1 == clock->eras.count || time <= first_of(clock, era + 1)->ours);
}

static size_t eras_begun_by(const struct gpu_clock *clock, uint64_t time)
{
	size_t low = 1, high = clock->eras.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (first_of(clock, middle)[-1].ours <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return MIN(low, clock->eras.count);
}

/* CUPTI converts a GPU's time late, so earlier work may be stamped as after a jump. */
uint64_t gpu_clock_time(const struct gpu_clock *clock, uint64_t ticks, uint64_t earliest,
			uint64_t latest)
{
	size_t era = eras_begun_by(clock, latest);
	uint64_t possible = 0;

	for (int tried = 0; era-- && tried < ERAS_TO_TRY; tried++) {
		uint64_t time = time_in_era(clock, era, ticks);

		if (!time || time < earliest || time > latest)
			continue;
		if (era_holds(clock, era, time))
			return time;
		possible = possible ?: time;
	}
	return possible;
}

void gpu_clock_free(struct gpu_clock *clock)
{
	vec_free(&clock->readings);
	vec_free(&clock->eras);
}
