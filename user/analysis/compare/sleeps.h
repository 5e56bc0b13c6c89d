/* Follows a thread's states forward in time, and adds up the time in which it did no work. */
#pragma once

#include "analysis/path/thread_state.h"

struct sleep_time {
	uint64_t idle_ns;    /* asleep with no work in hand */
	uint64_t on_call_ns; /* the part of that in a kind of call that waits for work to come */
	uint64_t queued_ns;  /* waiting for a CPU that others had */
};

struct sleeps {
	struct timeline_cursor *cursor; /* NULL if the thread has no states */
	struct state_names names;
	struct thread_state state;
	struct sleep_time before; /* `state` */
	bool ended;
};

/* `states` is a thread-state track, or NULL. */
void sleeps_open(struct sleeps *sleeps, struct timeline *timeline, const track_id *states);
/* From the start of the recording. `time` must not go back. */
struct sleep_time sleeps_until(struct sleeps *sleeps, uint64_t time);
int sleeps_close(struct sleeps *sleeps, struct error *error);
