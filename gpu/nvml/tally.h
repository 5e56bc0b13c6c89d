/* One measure of one GPU through the window: its counter track, and the figures for the report. */
#pragma once

#include "timeline/series.h"

/* A host with eight GPUs is readable only if a track that has nothing to show is left out. */
enum shown {
	SHOWN_NEVER,
	SHOWN_ALWAYS,
	SHOWN_IF_CHANGED,
	SHOWN_IF_NOT_ZERO
};

struct tally {
	struct timeline *timeline;
	char *name;
	const char *unit;
	enum shown shown;
	bool has_track;
	track_id track;

	double value;                  /* the last level; NaN if it is not known */
	uint64_t since, time, expires; /* of the first reading that is not drawn, and of the last */
	uint64_t count;
	uint32_t basis;
	bool counting; /* `count` is set */
	bool holes;    /* some of the count's rise is not known */

	uint64_t measured_ns;
	double sum, least, most, last; /* a level's sum is over time, and a count's is its rise */
};

/* Takes `name`. */
void tally_init(struct tally *tally, struct timeline *timeline, char *name, const char *unit,
		enum shown shown);
/* The value stands until the next, or until it expires. NaN says that it is not known. */
void tally_level(struct tally *tally, uint64_t time, uint64_t expires, double value);
/* Returns how much it has risen, or NaN. */
double tally_count(struct tally *tally, uint64_t time, uint64_t expires, uint64_t count,
		   uint32_t basis);
/* Nothing is known from this time on, unless a reading follows. */
void tally_expire(struct tally *tally, uint64_t time);
/* Ends its track with the window, and frees the name. The figures stay. */
void tally_end(struct tally *tally, uint64_t end);

/* Each is NaN if it is not known. */
double tally_mean(const struct tally *tally);
double tally_total(const struct tally *tally);
/* Errors that were seen did happen, even if there may have been more. */
double tally_errors(const struct tally *tally);
