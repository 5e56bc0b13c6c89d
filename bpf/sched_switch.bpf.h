/*
 * How the scheduler's program hands a target's context switch on to other programs, by tail
 * calls. A second program on the tracepoint would cost every process on the host.
 */
#pragma once

#include "bpf/common.bpf.h"
#include "bpf/sched.h"

#define TASK_INTERRUPTIBLE 0x1
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED 0x4
#define TASK_TRACED 0x8
#define TASK_PARKED 0x40
#define TASK_WAKING 0x200
#define TASK_NOLOAD 0x400

struct switch_facts {
	__u64 now;
	/* The sleep of the target that arrives. `woken` is 0 if there is no such thread or sleep.
	 */
	__u64 off, woken;
	/* When the target that leaves was last woken, if the kernel skipped its arrival; else 0. */
	__u64 missed_waking;
	char leaves_in; /* the state of the target that leaves, as a letter; 0 if it is no target */
	__u8 leaves_for; /* its enum sched_sleep */
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct switch_facts);
} last_switch SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 32768);
	__type(key, __u32);
	__type(value, struct sched_thread);
} threads SEC(".maps");

static __always_inline struct switch_facts *switch_facts(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&last_switch, &zero);
}

/* For a listener that knows better. The thread must be leaving a CPU, or arriving on one. */
static __always_inline void correct_sleep(__u32 tid, enum sched_sleep kind)
{
	struct sched_thread *thread = bpf_map_lookup_elem(&threads, &tid);

	if (thread)
		thread->cycle.asleep_in = kind;
}

static __always_inline char state_letter(unsigned int state)
{
	if (!state)
		return 'R';
	if (state & TASK_UNINTERRUPTIBLE)
		return state & TASK_NOLOAD ? 'I' : 'D';
	if (state & (TASK_INTERRUPTIBLE | TASK_WAKING))
		return 'S';
	if (state & TASK_TRACED)
		return 't';
	if (state & TASK_STOPPED)
		return 'T';
	/* What is left is frozen, or waiting for a real-time lock. */
	return state & TASK_PARKED ? 'P' : 'D';
}
