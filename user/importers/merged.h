/* Reads a merged capture, by importing each part and copying it into one timeline. */
#pragma once

#include "base/units.h"
#include "capture/parts.h"
#include "importers/import.h"

/*
 * Keyed by number: number, name, format, host, aligned_by, aligned_to, offset_ns, anchor,
 * anchor_error_ns, correction_ns, drift_ppm, uncertainty_ns, start_ns, duration_ns and duplicates.
 * See docs/merge.md.
 */
#define TABLE_MERGED "merged"
/* Hosts and ranks that gave no input: name, rank and reason. */
#define TABLE_MERGED_MISSING "merged_missing"

/* Of a part from the reference. XSpace counts picoseconds, which overflow after 106 days. */
#define FARTHEST ((int64_t)(50 * 24 * 3600 * NS_PER_S))

/* Of a part's start, and of its length: 36 years. */
#define LATEST_TIME ((uint64_t)1 << 60)

/* What aligning a part takes. */
struct part_clocks {
	uint64_t start, duration; /* on its own clock */
	uint64_t start_unix_ns;   /* 0 if it has no anchor */
};

struct part_clocks part_clocks_of(const struct part *part, struct timeline *timeline);
/* How long after the start of `base`, which it is aligned to, the part starts. */
int64_t part_lag(const struct part *part, const struct part_clocks *own,
		 const struct part_clocks *base, double base_drift);

#define UNCERTAIN UINT64_MAX
/* How far it may be from where it belongs on the clock of its base, or UNCERTAIN. */
uint64_t part_uncertainty(const struct part *part);
/* What tells its host from others; empty if nothing was recorded. The caller frees it. */
char *part_boot_id(const struct part *part, const char *recorded);

int import_merged(int fd, const char *name, int spill_fd, const struct import_options *options,
		  struct timeline **timeline, struct error *error);
