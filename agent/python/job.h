/*
 * Runs a function under the GIL of the main interpreter, on a thread of its own. The GIL may come
 * late or never, and finalizing ends or hangs whoever waits for it, so the agent's thread must not.
 *
 * A job may therefore run long after its recording, or during the next. Let it read a variable that
 * says what is wanted now, and make it so. All calls are for the agent's thread, after python_find.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* A static, with only `run` set. It never has more than one thread, and needs no care in a fork. */
struct python_job {
	/* Must leave no exception set. Returns true to be run again in about 100 ms. */
	bool (*run)(void);
	pid_t thread_in; /* the process in which it has a thread */
	_Atomic pid_t entering_in,
		has_state_in; /* the same, while that makes or has a thread state */
	unsigned asked, served;
};

/*
 * Has it run once more, and returns at once. False if Python is not initialized or is finalizing,
 * or no thread can be started; try again from `tick`. Do not call it from a `stop` with `exiting`.
 */
bool python_job_post(struct python_job *job);
/* For any thread: how many thread states the jobs have made so far. */
unsigned python_job_visits(void);
/*
 * Whether it has run since it was last posted, after waiting that many ticks of 10 ms at most.
 * The other features wait meanwhile, so keep it well under a second.
 */
bool python_job_wait(const struct python_job *job, unsigned ticks);
