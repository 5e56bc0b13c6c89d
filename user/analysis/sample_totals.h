/* Adds up stack samples by function, and waits by reason. */
#pragma once

#include "base/table.h"
#include "timeline/thread_stacks.h"

struct function_totals {
	name_id name;
	name_id place; /* a Python function's file, or else the module */
	uint32_t kind; /* enum frame_kind */
	uint64_t self_ns, total_ns;
	stack_id counted_for; /* so that a recursion counts once */
};

typedef VEC(struct function_totals) function_list;

struct reason_totals {
	name_id reason;
	uint64_t count, total_ns;
};

/* The on-CPU samples, or the off-CPU ones. */
struct profile {
	uint64_t count, rooted; /* those with a stack, and those of them that have no gap */
	uint64_t total_ns;
	uint64_t short_ns, unread_ns; /* parts of total_ns that have no stack */
	/* Each by self time. A Python function's includes the native code that it called. */
	function_list native, python;
	VEC(struct reason_totals) reasons; /* the longest first */

	struct table by_stack, by_reason;
};

struct sample_totals {
	bool measured;
	bool off_cpu_measured; /* that half of the source can fail alone */
	struct profile on_cpu, off_cpu;
};

void sample_totals_init(struct sample_totals *totals);
void sample_totals_add(struct sample_totals *totals, const struct weighed_stack *sample);
void sample_totals_finish(struct sample_totals *totals, struct timeline *timeline);
void sample_totals_free(struct sample_totals *totals);

const char *frame_kind_name(enum frame_kind kind);
