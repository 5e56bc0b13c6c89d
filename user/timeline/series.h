/*
 * Counter tracks that ebprof measured, as opposed to those that a program gave. They have a unit,
 * and each sample stands until the next.
 */
#pragma once

#include "timeline/timeline.h"

/* Captures hold these numbers. */
enum series_kind {
	SERIES_LEVEL = 0, /* such as a round-trip time: it has no total */
	SERIES_RATE = 1,  /* amounts, drawn per second */
	SERIES_SHARE = 2, /* amounts of time in ns, drawn as a percentage of the time that passed */
};

struct series_spec {
	enum series_kind kind;
	uint32_t pid; /* HOST_PID for the host's */
	const char *name;
	const char *category; /* the source's name */
	const char *unit;     /* of a level or an amount, such as "bytes" */
	/* For the recorder: it appears only once it is not 0. This suits error counts. */
	bool hidden_while_zero;
};

struct series {
	enum series_kind kind;
	name_id category, unit;
	name_id graph_unit; /* such as "bytes/s" */
	bool scaled;        /* some amounts were counted for part of the time, and scaled up */
	bool has_total, total_withheld;
	double total;
	uint64_t until; /* where its last sample ends; 0 before the first */

	/* Private: the latest sample, which is not stored yet. */
	bool has_pending;
	uint64_t pending_time;
	double pending_value;
};

/* A share of an amount. A count of things stays whole. */
double series_part(double amount, double share);

/* Finds or adds the track, by pid and name. */
track_id series_track(struct timeline *timeline, const struct series_spec *spec);
/* NULL if the track is not a series. */
const struct series *series_of(const struct timeline *timeline, track_id track);

/*
 * Give a series its samples in order of time. Times are moved into the window. NaN says that it
 * was not measured. Between two amounts that do not touch, nothing happened.
 */
void series_add_level(struct timeline *timeline, track_id track, uint64_t time, double value);
void series_add_amount(struct timeline *timeline, track_id track, uint64_t start, uint64_t end,
		       double amount);
/*
 * Adds to the total alone: an estimate for times that the graph shows as not measured. NaN says
 * that there is no estimate, and so no total, until another call gives one.
 */
void series_add_unplaced(struct timeline *timeline, track_id track, double amount);
/* It was measured up to `time`. If that is within the window, a rate falls to 0 there. */
void series_end(struct timeline *timeline, track_id track, uint64_t time);
void series_mark_scaled(struct timeline *timeline, track_id track);
