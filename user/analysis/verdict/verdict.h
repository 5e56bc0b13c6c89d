/* What holds the job back, in figures and in words. Texts may hold anything that a target chose. */
#pragma once

#include "analysis/path/account.h"

typedef VEC(char *) sentence_list;

struct finding {
	enum verdict_kind kind;
	double share;   /* of the critical path, from 0 to 1; NaN if there is none */
	char *headline; /* what follows "KIND: ", such as "71% of each step is spent sending to X"
			 */
	sentence_list evidence, recommendations;
};

struct verdict {
	struct finding primary;
	VEC(struct finding) others; /* every other kind that has time, the largest first */
	struct account account;
	char *basis; /* what a share is of, such as "each step" */
	/* NaN where they were not measured. */
	double compute_to_comm_ratio, memory_transfer_pct, collective_comm_pct, overlap_pct;
	bool gpu_idle_measured;
	struct shares gpu_idle; /* the time in which no GPU of a leader ran work, by what held it */
};

/* Call verdict_free even if it fails. */
int verdict_compute(struct verdict *verdict, struct summary *summary, struct error *error);
void verdict_free(struct verdict *verdict);
