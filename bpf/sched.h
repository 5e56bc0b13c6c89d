/* The records of SOURCE_ID_SCHED. */
#pragma once

#include "bpf/record.h"

enum sched_record_kind {
	SCHED_CYCLE = 1, /* the thread left its CPU, or ended, at the header's time */
	SCHED_OPEN = 2,  /* a cycle as far as it had got by the header's time */
};

/* The slots of the `listener` map. The GIL's program comes first, and calls the other. */
enum sched_listener {
	LISTENER_WAITS,
	LISTENER_GIL,
	LISTENER_COUNT,
};

enum sched_cause {
	CAUSE_UNKNOWN,
	CAUSE_PREEMPTED,
	CAUSE_WOKEN_BY_THREAD,
	CAUSE_WOKEN_BY_SOFTIRQ, /* which ran on top of the other thread */
	CAUSE_WOKEN_BY_INTERRUPT,
	CAUSE_WOKEN, /* this kernel does not show by which of those */
};

/* The kind of call that a thread sleeps in: see KEY_BLOCKED_IN. Captures hold these numbers. */
enum sched_sleep {
	ASLEEP_UNKNOWN,
	ASLEEP_LOCK,
	ASLEEP_GIL,
	ASLEEP_FUTEX,
	ASLEEP_TIMER,
	ASLEEP_POLL,
	ASLEEP_ACCEPT,
	ASLEEP_RECV,
	ASLEEP_SEND,
	ASLEEP_PIPE,
	ASLEEP_FILE,
	ASLEEP_FAULT,
	ASLEEP_CHILD,
};

/* The thread that made another runnable, by waking or by preempting it. */
struct sched_other {
	__u32 pid, tid;
	__u16 cpu;
	__u8 cause;
	__u8 throttled; /* whoever that was, a CPU limit then held the thread */
	char name[TASK_NAME_SIZE];
};

/*
 * One turn of a thread: blocked from `off` to `woken`, runnable until `on`, then running. A time
 * is 0 if it has not come yet, or came before the thread was a target. A preempted thread is
 * `woken` as it goes `off`.
 */
struct sched_cycle {
	__u64 off, woken, on;
	__u32 pid;
	struct sched_other other;
	__u16 cpu;      /* where it ran */
	char off_state; /* the kernel's letter, or 0 if unknown */
	char end_state;
	__u8 priority;
	__u8 asleep_in; /* enum sched_sleep */
	__u16 futex;    /* a hash of its address, for ASLEEP_FUTEX */
};

/* The values of the `threads` map, by tid. */
struct sched_thread {
	struct sched_cycle cycle;
	struct sched_other early_waker; /* came while the thread was still on its way off the CPU */
	/* For bpf/sleepers_lengths.bpf.h. */
	__u64 short_sleeps_ns; /* not sent yet */
	__u64 seen_sleep;      /* sched_sleep_start of the last one whose stack was sought */
	/* For bpf/sched_throttling.bpf.h. */
	__u64 queue, queue_throttled_ns;
};

struct sched_record {
	struct record_header header;
	struct sched_cycle cycle;
};

#define SCHED_LONG_AGO 1 /* a time that has come, and that decoders move up to the start */

static inline __u64 sched_sleep_start(const struct sched_cycle *cycle)
{
	return cycle->off ?: SCHED_LONG_AGO;
}

/* What the timeline gets for a cycle, and so what is lost with it. */
static inline int sched_cycle_spans(const struct sched_cycle *cycle)
{
	return (cycle->woken > cycle->off) + (cycle->on > cycle->woken) + 1;
}
