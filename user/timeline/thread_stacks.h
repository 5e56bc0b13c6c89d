/* What a samples track says of its thread at the start and the end of the window. */
#pragma once

#include "timeline/stacks.h"

struct thread_stack {
	bool known;
	bool is_sample; /* the thread was running, so this is its nearest on-CPU sample */
	char state;
	stack_id stack;
	name_id reason;     /* 0 if it was running */
	uint32_t waits_for; /* see KEY_WAITS_FOR; 0 for none */
};

struct thread_stacks {
	struct thread_stack first, last;
};

/* An on-CPU or off-CPU sample. */
struct weighed_stack {
	bool on_cpu;
	stack_id stack;
	name_id reason;
	uint64_t time, weight_ns;
};

typedef void sample_visitor(void *context, const struct weighed_stack *sample);

/* Reads the whole track, and shows the other samples to `visit` unless that is NULL. */
int thread_stacks_read(struct timeline *timeline, track_id track, struct thread_stacks *stacks,
		       sample_visitor *visit, void *context, struct error *error);

/* Whether it is a thread of ebprof's agent, whose waits are not the job's. */
bool thread_is_agents(struct timeline *timeline, uint32_t pid, uint32_t tid);

/* Such as "forward (model.py:12)" or "read (libc.so.6)". The caller frees it. */
char *stack_frame_label(struct timeline *timeline, frame_id id);
