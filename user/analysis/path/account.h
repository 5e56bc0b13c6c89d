/* The critical path, added up: by verdict, by what is to blame, and by step. */
#pragma once

#include "analysis/path/stretch.h"
#include "base/table.h"

struct shares {
	uint64_t total_ns;
	uint64_t ns[VERDICT_KINDS]; /* they add up to the total */
	uint64_t handover_ns;       /* in the whole path only: a part of cpu_contention */
};

struct culprit {
	struct blame blame;
	uint64_t ns;
};

struct step_account {
	struct thread_id thread;
	bool is_numbered;
	int64_t number;
	uint64_t start;
	struct shares shares; /* the total is its length */
};

/* Consecutive steps. */
struct step_group {
	uint64_t start; /* of the first */
	uint64_t count;
	struct shares shares; /* their sum */
};

#define FEW_STEPS 5
#define SLOWEST_STEPS 3
#define STEP_GROUPS 256

struct account {
	/* The threads with steps, or else the busiest. The first matters most. */
	VEC(struct thread_id) leaders;
	bool by_steps;
	bool counts_gaps;            /* `path` takes in `between_steps` too */
	struct shares path;          /* the leaders' time in steps, or else all of it */
	struct shares between_steps; /* the rest of their time, but for the next */
	struct shares before_steps;  /* up to the first step, if enough steps follow */
	VEC(struct culprit)
	culprits; /* of `path`, the largest first; past a limit, with less detail */

	/* These are of the finished steps of the name that took the most time. */
	name_id step_name;
	struct step_group median;         /* those from the 40th to the 60th percentile */
	VEC(struct step_account) slowest; /* the slowest first */
	VEC(struct step_group) groups;    /* all, in order; one to a group while they fit */

	/* Private. */
	struct table culprit_places;
	uint64_t median_from, median_to, steps_per_group;
};

struct summary;

void account_init(struct account *account, struct summary *summary, bool counts_gaps);
void account_add_stretch(struct account *account, const struct stretch *stretch);
void account_add_step(struct account *account, name_id name, const struct step_account *step);
void account_finish(struct account *account);
void account_free(struct account *account);

void shares_add(struct shares *shares, enum verdict_kind kind, uint64_t ns);
/* NaN if there is no time at all. */
double shares_fraction(const struct shares *shares, enum verdict_kind kind);
