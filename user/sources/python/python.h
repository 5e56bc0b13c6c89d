/*
 * For a source that looks at sleeping threads from outside. `python` is what recorder_source gives
 * for SOURCE_ID_PYTHON, and may be NULL. Any thread may call these.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "bpf/python.h"

/*
 * Writes the `script` of a raw_stack, at most a struct python_stack, and returns its size. That is
 * 0 if the thread runs no Python. The result is good only if the thread has not run meanwhile.
 */
size_t python_read_sleeper(void *python, pid_t pid, pid_t tid, uint64_t thread_pointer, void *out,
			   size_t room);

/* Whether a thread that sleeps on this futex is waiting for the GIL. */
bool python_is_gil(void *python, pid_t pid, uint64_t futex);

/* For the main thread, if a caller is stuck in a read: `python` is then never freed. */
void python_keep(void *python);
