/* Reads a thread's Python frames from outside it. */
#pragma once

#include <sys/types.h>

#include "base/table.h"
#include "sources/python/catalog.h"

/* Where threads' states were last seen. To search for each anew takes the square of their number.
 */
#define PYTHON_STATES TABLE_OF(uint64_t[2], uint64_t)

struct python_thread {
	pid_t pid, tid;
	uint64_t pointer;
};

/* It adds to `catalog` the code that it lacks, and to `states`. Either may be NULL. */
void python_read_frames(const struct python_process *process, struct python_thread thread,
			struct code_catalog *catalog, struct table *states,
			struct python_stack *stack);
