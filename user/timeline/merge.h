/* Merges the runs of one track into its events in order. */
#pragma once

#include "timeline/store.h"

struct waiting_run {
	struct run run;
	uint32_t arrival;
};

struct run_reader {
	struct sort_key key; /* of the current event; `payload` is its packed size, at `at` */
	uint8_t *buffer;
	size_t capacity;
	const uint8_t *at, *end;
	uint64_t offset, unread; /* the part of the run that has not reached the buffer */
};

struct merge {
	const struct spill *spill;
	VEC(struct waiting_run) waiting; /* the last one starts first */
	VEC(struct run_reader) heap;
	int failure; /* a negative errno */
};

void merge_open(struct merge *merge, const struct store *store, track_id track);
/* False at the end, or after a failure. Text arguments are valid until the next call. */
bool merge_next(struct merge *merge, struct whole_event *whole);
/* For what store_add_bytes added. NULL at the end, or after a failure. */
const struct run_reader *merge_next_bytes(struct merge *merge);
void merge_free(struct merge *merge);
/* Describes a merge's failure, if there was one, and returns it. */
int merge_report(int failure, struct error *error);
