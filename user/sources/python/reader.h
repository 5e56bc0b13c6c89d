/* Reads a thread's Python frames from outside it. */
#pragma once

#include <sys/types.h>

#include "sources/python/catalog.h"

/* Code that `catalog` lacks is added to it, unless it is NULL. */
void python_read_frames(const struct python_process *process, pid_t tid, uint64_t thread_pointer,
			struct code_catalog *catalog, struct python_stack *stack);
