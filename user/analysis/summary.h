/* Every figure that a report shows, from a pass over a sealed timeline and one along its path. */
#pragma once

#include "analysis/gpu_totals.h"
#include "analysis/sample_totals.h"
#include "analysis/verdict/verdict.h"
#include "timeline/series.h"

struct thread_times {
	uint32_t pid, tid;
	name_id name;
	bool measured; /* without it, the figures below are unknown */
	uint64_t running_ns, runnable_ns, blocked_ns;
	uint64_t uninterruptible_ns; /* a part of blocked_ns */
	uint64_t max_runnable_ns;
	uint64_t preemptions;
	bool gil_measured;
	uint64_t gil_wait_ns;

	/* For the critical path. */
	uint64_t first_seen, last_seen; /* by its spans and states */
	uint64_t step_ns, spanned_ns;   /* in steps, and in outermost spans other than waits */
	uint64_t whole_steps, whole_steps_ns, first_step, last_step; /* a start and an end */
	uint64_t held_up_ns; /* see thread_state_is_held_up */
	uint64_t ended_waits_ns, gpu_call_ns;

	/* From its samples, whatever `measured` says. */
	struct thread_stacks stacks;
	uint64_t sampled_ns; /* on a CPU */
	bool slept_throughout, is_deadlocked;
	bool is_bystander; /* it is the agent's, and no thread of the job waits for it */
};

/* Each thread waits for the next, and the last for the first. */
struct deadlock {
	VEC(const struct thread_times *) threads;
};

enum stall {
	STALL_NONE,
	STALL_BARELY_RAN,
	STALL_NEVER_RAN,
};

struct counter_totals {
	uint32_t pid;
	name_id name;
	const struct series *series; /* NULL for a program's own */
	uint64_t samples;
	uint64_t finite;    /* the figures below are of these samples alone */
	double total, mean; /* NaN if there is none; a series' mean is weighted by time */
	double min, max, last;
};

struct summary {
	struct timeline *timeline;
	const struct timeline_info *info;
	uint64_t duration_ns;
	uint64_t events, lost; /* of all sources */
	bool lost_unknown;
	struct op_totals totals;
	struct gpu_totals gpu;
	VEC(struct thread_times) threads;    /* those that wanted a CPU most come first */
	VEC(struct counter_totals) counters; /* the most sampled come first */
	struct sample_totals samples;
	bool has_first_stacks, has_last_stacks;
	VEC(struct deadlock) deadlocks;
	enum stall stall;
	struct lineup *lineup; /* see analysis/ranks/lineup.h; may be NULL */
	struct verdict verdict;
};

/* Call summary_free even if it fails. */
int summary_compute(struct summary *summary, struct timeline *timeline, struct error *error);
void summary_free(struct summary *summary);

const char *source_status_name(enum source_status status);
/* False if the source never ran, so that its counts of 0 mean nothing. */
bool source_was_measured(const struct timeline_source *source);
