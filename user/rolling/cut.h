/* A capture that is being cut from a rolling window. */
#pragma once

#include "base/table.h"
#include "capture/fields.h"
#include "rolling/past.h"

typedef VEC(uint64_t) time_list;

struct cut {
	uint64_t origin; /* when the recording began */
	uint64_t start, end;
	const time_list *polls;
	const struct past *past;
	void *const *keepers; /* each one's `self`, by source */

	/* Private. */
	int fd, failure;
	byte_list frames;
	struct table totals;
};

void cut_open(struct cut *cut, int fd);
/* Ends the capture, and returns the first failure to write. */
int cut_close(struct cut *cut);

/* Returns the copy, which may be changed until the next is written. */
void *cut_copy(struct cut *cut, const struct record_header *record, size_t size);
void cut_write(struct cut *cut, const struct record_header *record, size_t size, const void *tail,
	       size_t tail_size);
void cut_fields(struct cut *cut, const struct record_header *record, size_t size,
		const field_list *fields);
/* Records of capture/records.h. */
void cut_moment(struct cut *cut, unsigned kind, uint64_t time);
void cut_remark(struct cut *cut, unsigned kind, unsigned source, const char *text);

struct interval {
	uint64_t from, to;
};

/* The nearest time in the window. */
uint64_t cut_clamp(const struct cut *cut, uint64_t time);
/* How much of it lies in the window, from 0 to 1. */
double cut_share(const struct cut *cut, struct interval interval);
/* The time that a record is about, if a source wrote it at `time` because it was polled. */
struct interval cut_polled(const struct cut *cut, uint64_t time);

/*
 * Takes a count since the recording began, which rose to this within `rise`, and returns the count
 * since the window began. A rise that is partly outside the window is shared out by time.
 */
double cut_total(struct cut *cut, struct past_key key, struct interval rise, double count);
/* The same in place, for several. It uses `key.second`. */
void cut_totals(struct cut *cut, struct past_key key, struct interval rise, __u64 *counts,
		size_t count);
/* When the key's count was last given, or 0; and what was returned then, or NaN. */
uint64_t cut_total_time(const struct cut *cut, struct past_key key);
double cut_total_so_far(const struct cut *cut, struct past_key key);
