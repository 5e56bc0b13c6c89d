/* Tells from the threads' stacks and waits whether a job is hung. */
#pragma once

#include "analysis/summary.h"

/* Its stack at the end or, in a capture that has none, at the start. */
const struct thread_stack *latest_stack(const struct summary *summary,
					const struct thread_times *thread);

/* Fills in `deadlocks`, `stall` and each thread's `is_deadlocked`. The threads stay in place. */
void hangs_find(struct summary *summary);
