#include "importers/align/link.h"

#include <math.h>
#include <sys/param.h>

/* Traces round their times to this. */
#define MARGIN 1e3
#define ANY_OFFSET 1e13
#define MOST_CORNERS 64
/* NTP corrects by up to 500 ppm, on each host. */
#define SLEWING_DRIFT 1200e-6
/* How far a disciplined clock leaves a straight line: a little, and more in a long window. */
#define WANDER 100e3
#define WANDER_RATE 5e-6
/* Of a window. Within one, a clock keeps close to a straight line. */
#define SLICES 6
/* It bends within a slice too, and beyond the last bounds. */
#define BEND_MARGIN 2

static double excess(const struct link *link, struct line line, const struct bound *bound,
		     double slack)
{
	double over = line.offset + line.drift * (bound->time - link->time) -
		      (bound->limit - link->origin);

	return (bound->is_upper ? over : -over) - slack;
}

/* Leaving a bound out is always safe, so one that would make too many corners is. */
static void clip(struct link *link, const struct bound *bound, double slack)
{
	struct line kept[2 * MOST_CORNERS];
	const struct line *corners = link->corners.items;
	size_t count = 0, total = link->corners.count;

	for (size_t i = 0; i < total; i++) {
		struct line from = corners[i], to = corners[(i + 1) % total];
		double before = excess(link, from, bound, slack);
		double after = excess(link, to, bound, slack);

		if (before <= 0)
			kept[count++] = from;
		if ((before <= 0) == (after <= 0))
			continue;

		double share = before / (before - after);

		kept[count++] = (struct line){ from.offset + share * (to.offset - from.offset),
					       from.drift + share * (to.drift - from.drift) };
	}
	if (count > MOST_CORNERS)
		return;
	link->corners.count = 0;
	for (size_t i = 0; i < count; i++)
		vec_push(&link->corners, kept[i]);
}

/* The middle, but with no drift unless the evidence demands some. */
static void guess(struct link *link)
{
	struct range drifts = { INFINITY, -INFINITY }, offsets = link_range(link, link->time);

	vec_for_each(corner, &link->corners)
		drifts = (struct range){ MIN(drifts.low, corner->drift),
					 MAX(drifts.high, corner->drift) };
	link->guess.offset = (offsets.low + offsets.high) / 2;
	link->guess.drift = drifts.low * drifts.high > 0 ? (drifts.low + drifts.high) / 2 : 0;
	link->spread = (offsets.high - offsets.low) / 2;
}

static bool fit(struct link *link, const bound_list *bounds, double drift, double slack)
{
	size_t uppers = 0;

	link->corners.count = 0;
	link->time = 0;
	vec_for_each(bound, bounds) {
		uppers += bound->is_upper;
		link->time += bound->time / (double)bounds->count;
		link->origin = bound->limit;
	}
	for (int i = 0; i < 4 && uppers && uppers < bounds->count; i++)
		vec_push(&link->corners,
			 (struct line){ i < 2 ? -ANY_OFFSET : ANY_OFFSET, i % 3 ? drift : -drift });
	for (size_t i = 0; i < bounds->count && link->corners.count; i++)
		clip(link, &bounds->items[i], slack);
	if (link->corners.count)
		guess(link);
	else
		link_free(link);
	return link->corners.count;
}

bool link_fit(struct link *link, const bound_list *bounds)
{
	return fit(link, bounds, MOST_DRIFT, MARGIN);
}

/* Of the slices, each fitted alone. Infinite if none can be. */
static double least_spread(const bound_list *bounds, struct range times, double drift)
{
	double length = (times.high - times.low + 1) / SLICES, least = INFINITY;
	bound_list own = { 0 };
	struct link link = { 0 };

	for (int slice = 0; slice < SLICES; slice++) {
		own.count = 0;
		vec_for_each(bound, bounds)
			if (floor((bound->time - times.low) / length) == slice)
				vec_push(&own, *bound);
		if (fit(&link, &own, drift, MARGIN))
			least = MIN(least, link.spread);
	}
	link_free(&link);
	vec_free(&own);
	return least;
}

/*
 * A clock that bends leaves less room for a straight line, and so would seem the surer. It strays
 * from that line by about as much as the whole window has less room than a slice of it.
 */
static void widen(struct link *link, const bound_list *bounds, struct range times, double drift,
		  double slack)
{
	double bend = 2 * (least_spread(bounds, times, drift) - MARGIN - (link->spread - slack));
	struct line likeliest = link->guess;

	if (!isfinite(bend))
		bend = slack - MARGIN;
	fit(link, bounds, drift, slack + BEND_MARGIN * MAX(bend, 0));
	link->guess = likeliest;
}

bool link_fit_loosely(struct link *link, const bound_list *bounds)
{
	struct range times = { INFINITY, -INFINITY };

	vec_for_each(bound, bounds)
		times = (struct range){ MIN(times.low, bound->time), MAX(times.high, bound->time) };

	double most = WANDER + WANDER_RATE * (times.high - times.low);
	double drift = MOST_DRIFT, slack = MARGIN;

	for (int i = 0; !fit(link, bounds, drift, slack); i++) {
		drift = SLEWING_DRIFT;
		slack = ldexp(MARGIN, i);
		if (slack > most)
			return false;
	}
	widen(link, bounds, times, drift, slack);
	return true;
}

struct range link_range(const struct link *link, double time)
{
	struct range range = { INFINITY, -INFINITY };

	vec_for_each(corner, &link->corners) {
		double offset = link->origin + corner->offset + corner->drift * (time - link->time);

		range = (struct range){ MIN(range.low, offset), MAX(range.high, offset) };
	}
	return range;
}

void link_free(struct link *link)
{
	vec_free(&link->corners);
}

static int by_value(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

double median_of(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), by_value);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}
