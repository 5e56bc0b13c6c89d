/* Series that can be asked about any time. Each takes the same room, however long the capture. */
#pragma once

#include "base/table.h"
#include "timeline/timeline.h"

struct window {
	uint64_t start, end;
};

struct curve {
	uint64_t start, bin_ns;
	size_t bins;
	double high;    /* the value that a fifth of its active time passes */
	bool is_steady; /* it stayed near that value from its first activity to its last */
	double sums[];  /* of the means of the bins before each */
};

struct curves {
	struct timeline *timeline;
	struct table tracks; /* by pid and name */
	int failure;
	struct error error;
};

void curves_init(struct curves *curves, struct timeline *timeline);
void curves_free(struct curves *curves);
/* The series "OWNER WHAT". NULL if there is none, or `owner` is NULL. */
const struct curve *curves_find(struct curves *curves, uint32_t pid, const char *owner,
				const char *what);
/* In the unit of its graph. NaN if `curve` is NULL. */
double curve_mean(const struct curve *curve, struct window window);

static inline double window_ns(struct window window)
{
	return (double)(window.end - window.start);
}

/* A count shows at the reading after it rose, so a short time is judged with what is around it. */
struct window window_widen(struct window window);
