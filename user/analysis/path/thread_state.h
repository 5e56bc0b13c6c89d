/* One scheduler state of a thread, with its arguments read. */
#pragma once

#include "timeline/timeline.h"

enum run_state {
	RUN_UNMEASURED,
	RUN_RUNNING,
	RUN_RUNNABLE,
	RUN_BLOCKED,
};

/* See KEY_BLOCKED_IN. */
enum blocked_in {
	IN_UNKNOWN,
	IN_LOCK,
	IN_GIL,
	IN_FUTEX,
	IN_SLEEP,
	IN_POLL,
	IN_ACCEPT,
	IN_RECV,
	IN_SEND,
	IN_PIPE,
	IN_FILE,
	IN_FAULT,
	IN_CHILD,
};

/* What made a thread runnable. */
enum mover {
	MOVER_UNKNOWN,
	MOVER_PREEMPTER,
	MOVER_THREAD,
	MOVER_SOFTIRQ,
	MOVER_INTERRUPT,
};

struct thread_state {
	uint64_t start, end;
	enum run_state state;
	bool unfinished;

	/* Blocked. */
	char letter;
	enum blocked_in blocked_in;
	uint32_t futex; /* one more than its hash, or 0 */

	/* Runnable. */
	bool throttled;
	enum mover mover;
	uint32_t mover_tid; /* 0 unless a thread did it */
};

struct state_names {
	name_id running, runnable, blocked;
	name_id state, blocked_in, futex, throttled, woken_by, waker, preempted_by, preempter;
};

struct state_names state_names_of(struct timeline *timeline);
struct thread_state thread_state_read(const struct state_names *names, const struct event *span);
/* Whether it slept with work in hand, as opposed to waiting for some to come. */
bool thread_state_is_held_up(const struct thread_state *state);
