/*
 * A rolling window: keeps a recording's last seconds in fixed space, and cuts whole captures from
 * them. What later records need of those that leave is in past.h. Any thread may make any call.
 */
#pragma once

#include "base/vec.h"
#include "record/tap.h"

struct rolling;

/* If `length` nanoseconds of records do not fit in `space` bytes, the window is shorter. */
struct rolling *rolling_new(uint64_t length, uint64_t space);
void rolling_free(struct rolling *rolling);

/* These three are for before the recording. */
struct span_watcher;
/* Cuts then have the spans that began before them, or are still open. `watcher` may be NULL. */
void rolling_follow_spans(struct rolling *rolling, struct span_watcher *watcher);
/* Keeps this many nanoseconds more where there is space, for a cut with a `from`. */
void rolling_keep_spare(struct rolling *rolling, uint64_t spare);
/* Adds 1 to this eventfd whenever the window's end moves. */
void rolling_notify(struct rolling *rolling, int event_fd);

/* For recorder_run_tapped. Call rolling_end when that has returned. */
struct record_tap *rolling_tap(struct rolling *rolling);
void rolling_end(struct rolling *rolling);

/* Returns at the next moment at which a window can end, about once a second, or after the end. */
void rolling_wait(struct rolling *rolling);

struct rolling_extent {
	uint64_t origin; /* when the recording began */
	uint64_t start, end;
	uint64_t bytes;    /* of the records from that time */
	bool is_shortened; /* for lack of space */
	bool is_last;
};

/* What a cut would be of. */
struct rolling_extent rolling_peek(struct rolling *rolling);

/* Zero-initialised is empty. */
struct rolling_cut {
	struct rolling_extent extent;
	VEC(uint32_t) unnamed; /* frames */
	uint64_t from;         /* the caller's: unless 0, the cut reaches back to it if it can */
};

/*
 * Replaces what `fd` holds with a capture of the latest window. What is older than its last
 * `most_bytes` leaves the window. New records wait in memory meanwhile, so give a file in memory.
 * -ENODATA if there is no window yet, or all of it has been pushed out.
 */
int rolling_cut(struct rolling *rolling, uint64_t most_bytes, int fd, struct rolling_cut *cut);
/* Adds the names of the functions that were not yet known, which may take seconds to find. */
int rolling_add_names(struct rolling *rolling, struct rolling_cut *cut, int fd);
void rolling_cut_free(struct rolling_cut *cut);
