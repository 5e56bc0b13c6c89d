/* One side of a diff: each operation's time, in slices, with no need of the timeline afterwards. */
#pragma once

#include "analysis/compare/input.h"
#include "analysis/compare/noise.h"
#include "analysis/compare/sleeps.h"
#include "timeline/names.h"

/* Its texts are in the names that both sides share. */
struct op_key {
	name_id name, category;
	uint32_t on_gpu;
};

/* Of the finished calls. Those within another of the same op are left out. */
struct op_slices {
	struct slices by_call;
	struct slices by_step;  /* of the calls from the first main step to the last */
	struct slice last_step; /* the calls from its start on, until they join `by_step` */
	bool runs_between;      /* the steps, and so has one turn fewer than they have */
	struct sleep_time asleep;
	uint64_t seen, counted_until;
	track_id counted_track;
};

struct run_op {
	struct op_key key;
	bool is_step;
	bool is_wait;      /* by its nature, whatever the scheduler saw */
	bool lasts_as_run; /* it holds steps, so that its length says how many there were */
	uint64_t finished, finished_ns;
	uint64_t longest_ns, longest_unfinished_ns;
	struct op_slices *slices; /* NULL for the least of very many ops */
};

struct measured_run {
	struct input input;
	VEC(struct run_op) ops;         /* the most time first */
	const struct run_op *main_step; /* NULL unless a step finished */
	uint64_t last_steps; /* the last main step, and those beside it on other threads */
	enum step_origin step_origin;
	name_id step_span; /* that inferred steps go by */
	bool lost_spans;
	bool has_states; /* of the scheduler, with none lost */
	double work_ns;  /* what an op's time is a share of, without steps */
};

/*
 * The main step is the one named `step` if there is such, and else the one with the most time.
 * Call run_free even if it fails.
 */
int run_read(struct measured_run *run, const char *path, struct timeline *timeline,
	     struct names *names, name_id step, struct error *error);
void run_free(struct measured_run *run);

/* Empty if `op` is NULL. For `per_step` the op must have slices, and the run a main step. */
struct slices run_op_slices(const struct measured_run *run, const struct run_op *op, bool per_step);
