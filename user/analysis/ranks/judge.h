/* The judge of collectives on the host, and of every rank that is late for a collective. */
#pragma once

#include "analysis/ranks/causes.h"
#include "analysis/verdict/judge.h"
#include "analysis/verdict/words.h"

extern const struct judge ranks_judge;

struct hall;

struct ranks_case {
	struct lineup *lineup;
	struct causes causes;
	struct hall *halls;        /* by place */
	const struct seat *latest; /* NULL if no rank is named */
	uint64_t hang_start;
	/* Of the stretch that is being settled. */
	const struct seat *seat;
	bool is_in_collective, is_unblamed, is_awaited, is_spinning;
	/* Of the path. */
	uint64_t collective_ns; /* on the host */
	uint64_t unblamed_ns;   /* a part of that: waits for a rank that is not always late */
	uint64_t spinning_ns;   /* another: waits for messages */
	uint64_t own_ns;        /* the late ranks' time, which counts as theirs who wait */
	uint64_t computing_ns, communicating_ns;
};

/* words.c */
void ranks_explain(void *self, const struct verdict *verdict, struct finding *finding);
/* Adds a late rank or a hang to a headline that is of another kind. */
void ranks_name_late(const struct summary *summary, struct finding *primary);
