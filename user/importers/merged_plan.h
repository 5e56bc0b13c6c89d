/* Decides how the inputs of `ebprof merge` are aligned, and writes them into a merged capture. */
#pragma once

#include "importers/merged.h"

/* When a host's CLOCK_BOOTTIME read `own_ns`, the one that probed it read `prober_ns`. */
struct clock_probe {
	uint64_t own_ns, prober_ns;
	uint64_t error_ns; /* it is off by no more than this; 0 if there was no probe */
};

/* One as the user gave it. A merge among them is taken apart, and its parts move as one. */
struct merge_input {
	const char *path;
	bool has_offset;
	bool from_start; /* the offset is from the reference's start, even if there is an anchor */
	int64_t offset_ns;
	uint32_t pid;
	struct clock_probe before,
		after; /* its window, by `remote`; one prober serves all inputs */
	/* For a trace: the place from 1 of a capture whose wall clock it shares; or 0. */
	size_t same_host_as;
};

struct merge_plan;

/* Imports each input once, for its clocks and to see that it can be read. */
int merge_plan_open(const struct merge_input *inputs, size_t count, struct merge_plan **plan,
		    struct error *error);
/* The place in `inputs` of the one that an option without a name is for, or -1 if it is unclear. */
int merge_plan_guess(const struct merge_plan *plan, bool for_offset);
/* A bit for each enum refinement that aligning may use. All may, unless this is called. */
void merge_plan_refine_by(struct merge_plan *plan, unsigned methods);
/* Copies it. The merge then warns of it, and lists it in its report. */
void merge_plan_add_missing(struct merge_plan *plan, const struct missing_part *missing);
/* Takes the offsets and pids as `inputs` has them by now. */
int merge_plan_align(struct merge_plan *plan, struct error *error);
/* `name` is for messages. */
int merge_plan_write(struct merge_plan *plan, int fd, const char *name, struct error *error);
void merge_plan_free(struct merge_plan *plan);
