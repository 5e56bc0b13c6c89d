/* The timeline's Python functions and their callers, summed as cProfile does. */
#pragma once

#include "base/table.h"
#include "timeline/timeline.h"

/* A builtin has no file. */
struct function {
	name_id file;
	uint32_t line;
	name_id name; /* without its class, as pstats has it */
};

/* Of a function, or of its calls from one caller. */
struct cost {
	uint64_t calls, outermost_calls; /* the second leaves out recursion, as total_ns does */
	uint64_t own_ns, total_ns;
	uint64_t open; /* how many are on the stack */
};

struct edge {
	struct function callee, caller;
};

struct profile {
	struct table functions, edges; /* to struct cost */
	uint64_t samples;              /* 0 if it is exact; else its calls are samples too */
};

/* From the calls if there are any, or else from the on-CPU samples. Free it even on failure. */
int profile_gather(struct profile *profile, struct timeline *timeline, struct error *error);
void profile_free(struct profile *profile);
