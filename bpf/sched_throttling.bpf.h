/*
 * Tells a wait for a cgroup's CPU quota from a wait for a CPU. Newer kernels stop each thread on
 * its way to user space. Older ones stop the cgroup's queue on a CPU, with all that is or gets in
 * it.
 */
#pragma once

#include "bpf/common.bpf.h"
#include "bpf/sched.h"
#include "vmlinux/sched.h"

/* A shorter wait is not worth a second look. */
#define SHORTEST_THROTTLING_NS 200000

static __always_inline bool throttles_threads(void)
{
	return bpf_core_field_exists(struct task_struct___limited, throttled);
}

static __always_inline bool throttles_queues(void)
{
	return !throttles_threads() &&
	       bpf_core_field_exists(struct cfs_rq___limited, throttled_clock_pelt_time);
}

static __always_inline struct cfs_rq___limited *queue_of(struct task_struct *task)
{
	return (void *)task->se.cfs_rq;
}

static __always_inline bool is_throttled(struct task_struct *task)
{
	if (throttles_threads())
		return ((struct task_struct___limited *)task)->throttled;
	return bpf_core_field_exists(struct cfs_rq___limited, throttle_count) &&
	       task->prio >= MAX_RT_PRIO && queue_of(task)->throttle_count;
}

/* As the thread becomes runnable. */
static __always_inline void note_queue(struct sched_thread *thread, struct task_struct *task)
{
	if (!throttles_queues())
		return;
	thread->queue = task->prio >= MAX_RT_PRIO ? (__u64)queue_of(task) : 0;
	thread->queue_throttled_ns = queue_of(task)->throttled_clock_pelt_time;
}

/* As it gets a CPU. The queue's total grows when it is released. It may be gone, so it is probed.
 */
static __always_inline bool was_throttled_meanwhile(struct sched_thread *thread, __u64 now)
{
	if (!throttles_queues())
		return false;

	struct cfs_rq___limited *queue = (void *)thread->queue;
	__u64 waited = now - thread->cycle.woken;

	thread->queue = 0;
	return queue && waited >= SHORTEST_THROTTLING_NS &&
	       BPF_CORE_READ(queue, throttled_clock_pelt_time) >
		       thread->queue_throttled_ns + waited / 2;
}
