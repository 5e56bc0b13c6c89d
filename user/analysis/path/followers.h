/* Reads what any thread was doing at a time. The times that are asked for must not go back. */
#pragma once

#include "analysis/path/open_spans.h"
#include "analysis/path/stack_traits.h"
#include "analysis/path/thread_state.h"
#include "analysis/summary.h"

struct sample_reader {
	struct timeline_cursor *cursor;
	bool has_sample, ended;
	uint64_t time;
	stack_id stack;
	name_id reason;
};

/* One thread's part in a chain of waits. */
struct link {
	enum activity activity;
	name_id subject;
	uint32_t awaited; /* the tid that will end its wait, or 0 */
};

struct follower {
	const struct thread_times *thread;
	bool is_python, has_steps;
	struct thread_state state; /* RUN_UNMEASURED in a gap */
	struct thread_state next;  /* after a sleep it says who ended that; its end is 0 if none */
	/* When it was last woken, other than from a hold-up: by the job, and by a process that
	 * leads.
	 */
	uint64_t last_handover, last_dispatch;
	struct open_spans spans;
	name_id scope;
	/* From the next sample if it runs, and from this sleep's own, if it has one. */
	const struct stack_traits *on_cpu, *asleep;
	name_id wait_reason;
	bool is_sampled; /* the next sample falls within the time that was asked for */

	/* What the chains through it have found so far. */
	struct link last_sleep;
	struct socket_sleep last_socket;
	uint64_t last_sleep_end, last_round;
	unsigned rounds_as_helper;
	struct stack_traits last_work[2][2]; /* by whether it was in a step, and in a fetch */

	struct timeline_cursor *states;
	struct sample_reader on_cpu_samples, off_cpu_samples;
};

struct followers {
	struct summary *summary;
	struct span_names span_names;
	struct state_names state_names;
	name_id on_cpu, off_cpu, key_stack, key_reason;
	struct stack_traits *traits;
	struct table threads;     /* by tid */
	struct table tracks;      /* by pid and tid */
	struct table futex_users; /* a set, by tid and hash */
	VEC(struct follower *) open;
	size_t sweep_at;
	int failure;
	struct error *error;
};

void followers_init(struct followers *all, struct summary *summary, const struct account *account,
		    struct error *error);
/* Reports any failure to read. */
int followers_close(struct followers *all);

/* NULL if the thread was not recorded. It is valid until followers_sweep. */
struct follower *followers_find(struct followers *all, uint32_t pid, uint32_t tid);
struct follower *followers_find_tid(struct followers *all, uint32_t tid);
bool followers_is_recorded(const struct followers *all, uint32_t tid);
/* Of any thread that was seen, recorded or not; 0 if it has none. */
name_id followers_name_of(const struct followers *all, uint32_t tid);
/* Whether the thread has slept on this futex so far. */
bool followers_has_slept_on(const struct followers *all, uint32_t tid, uint32_t futex);
/* Lets go of the threads that have ended, once there are many. */
void followers_sweep(struct followers *all, uint64_t now);

/* Brings its fields to `now`, and lowers `*until` to when they next change. */
void follower_advance(struct followers *all, struct follower *follower, uint64_t now,
		      uint64_t *until);
