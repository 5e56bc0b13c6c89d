/*
 * What one kind of evidence says about two clocks: every offset and drift under which no effect
 * comes before its cause. Times are nanoseconds on each clock as the anchors placed it. A double
 * holds those exactly for longer than a merge may last.
 */
#pragma once

#include "base/vec.h"
#include "capture/parts.h"

/* Between two clocks that keep time: twice what two ordinary crystals differ by at worst. */
#define MOST_DRIFT 200e-6

/* At `time` on the first clock, what must be added to the second is at most or at least `limit`. */
struct bound {
	double time, limit;
	bool is_upper;
};

typedef VEC(struct bound) bound_list;

/* Each says which of two moments came first, give or take `slack`. */
static inline struct bound first_then_second(double first, double second, double slack)
{
	return (struct bound){ first, first - second - slack, false };
}

static inline struct bound second_then_first(double second, double first, double slack)
{
	return (struct bound){ first, first - second + slack, true };
}

struct line {
	double offset, drift;
};

struct range {
	double low, high;
};

struct link {
	uint32_t first, second; /* the clocks */
	enum refinement method;
	double time, origin;      /* what the corners count from */
	VEC(struct line) corners; /* of the convex set of lines that fit; none if it is refuted */
	struct line guess;        /* the likeliest of them, at `time` */
	double spread;            /* about how far off that may be, to choose between links */
};

typedef VEC(struct link) link_list;

/*
 * Sets all but the clocks and the method. False, with no corners, unless there are bounds from both
 * sides and a steady drift explains them.
 */
bool link_fit(struct link *link, const bound_list *bounds);
/* The same, but allows for a clock that is being slewed, or whose rate wanders. */
bool link_fit_loosely(struct link *link, const bound_list *bounds);
struct range link_range(const struct link *link, double time);
void link_free(struct link *link);

/* Sorts them. There must be some. */
double median_of(double *values, size_t count);
