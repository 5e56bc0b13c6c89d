/*
 * How far two means must lie apart to differ. Successive steps are correlated and heavy-tailed, so
 * the error comes from the means of a few long slices of a run, and not from single steps.
 */
#pragma once

#include <stdbool.h>

#define SLICES 10
/* With fewer, their spread says too little, and a wide error is assumed. */
#define FEWEST_SLICES 5

/* Consecutive calls or steps. One with no count is passed over. */
struct slices {
	struct slice {
		double ns, count;
		double queued_ns; /* the part of `ns` that was spent waiting for a CPU */
	} at[SLICES];
};

struct estimate {
	double ns;        /* for each call or step; NaN if there is none */
	double error;     /* the standard error */
	unsigned freedom; /* of `error` */
	double assumed;   /* a margin that stands in for `error` where there are too few slices */
	double slice_size;
	double scatter; /* the standard deviation of one call or step; NaN with one slice */
	unsigned slices;
};

struct slice slices_total(const struct slices *slices);
void slices_remove_queueing(struct slices *slices);
struct estimate estimate_mean(const struct slices *slices);
/* Without the fastest and the slowest fifth of the slices, if there are enough. */
struct estimate estimate_trimmed(const struct slices *slices);

/*
 * Runs that go through the same uneven work, such as batches of growing size, rise and fall
 * together. If they do so exactly, this narrows the errors of their means to what they do not
 * share.
 */
void estimates_pair(const struct slices *a, const struct slices *b, struct estimate *mean_a,
		    struct estimate *mean_b);

/* Student's t, for one chance of a false alarm. */
struct confidence {
	double chance;
	double quantiles[2 * SLICES];
};

struct confidence confidence_of(double chance);
/* The amount by which `b` exceeds `a` only with that chance, if both measure the same. */
double noise_between(const struct estimate *a, const struct estimate *b,
		     const struct confidence *confidence);
/* The same for one call or step of each. Infinite unless both have two. */
double scatter_between(const struct estimate *a, const struct estimate *b,
		       const struct confidence *confidence);
