/*
 * What each source's BPF programs start from: who is a target, and how to send a record.
 * recorder_load replaces the maps declared here with the recorder's own.
 *
 * A uprobe's program can be preempted by another on the same CPU, so per-CPU scratch space is not
 * safe there: build a record in its ring reservation.
 */
#pragma once

#include "vmlinux/kernel.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "bpf/shared.h"

#define PIDTYPE_TGID 1

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct shared_state);
} shared SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct loss_counts);
} losses SEC(".maps");

/* One ring for each group of CPUs. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} rings SEC(".maps");

/* For rare records that must get through when the rings are full. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} control SEC(".maps");

static __always_inline struct shared_state *shared_state(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&shared, &zero);
}

/* NULL outside the recorded window. */
static __always_inline struct shared_state *armed_state(void)
{
	struct shared_state *state = shared_state();

	return state && state->armed ? state : NULL;
}

static __always_inline struct upid *pid_at_level(struct pid *pid, __u64 level)
{
	return (void *)pid + bpf_core_field_offset(struct pid, numbers) +
	       level * bpf_core_type_size(struct upid);
}

/* What the thread itself gets from gettid(). */
static __always_inline __u32 task_inner_tid(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *number = pid_at_level(pid, BPF_CORE_READ(pid, level));

	return BPF_CORE_READ(number, nr);
}

/* 0 for a task that ebprof's pid namespace cannot see. */
static __always_inline __u32 pid_number(const struct shared_state *state, struct pid *pid)
{
	struct upid *number = pid_at_level(pid, state->pid_level);

	if (BPF_CORE_READ(pid, level) < state->pid_level ||
	    (__u64)BPF_CORE_READ(number, ns) != state->pid_namespace)
		return 0;
	return BPF_CORE_READ(number, nr);
}

/* `task` comes from bpf_get_current_task_btf or from a tp_btf argument. */
static __always_inline __u32 task_tid(const struct shared_state *state, struct task_struct *task)
{
	return state->pid_level ? pid_number(state, BPF_CORE_READ(task, thread_pid)) : task->pid;
}

static __always_inline __u32 task_pid(const struct shared_state *state, struct task_struct *task)
{
	if (!state->pid_level)
		return task->tgid;
	return pid_number(state, BPF_CORE_READ(task, signal, pids[PIDTYPE_TGID]));
}

static __always_inline bool is_target(const struct shared_state *state, struct task_struct *task)
{
	__u32 pid = task_pid(state, task);

	if (state->all)
		return pid && pid != state->own_pid && pid != state->reader_pid &&
		       !(task->flags & PF_KTHREAD);
	return state->targets[pid / 64 & (PID_LIMIT / 64 - 1)] >> pid % 64 & 1;
}

static __always_inline void count_lost(enum source_id source, __u64 events)
{
	__u32 zero = 0;
	struct loss_counts *counts = bpf_map_lookup_elem(&losses, &zero);

	if (counts)
		__sync_fetch_and_add(&counts->by_source[source], events);
}

static __always_inline void *fill_header(struct record_header *header, enum source_id source,
					 __u8 kind, __u32 tid, __u64 time)
{
	if (header)
		*header = (struct record_header){ source, kind, bpf_get_smp_processor_id(), tid,
						  time };
	return header;
}

static __always_inline void *own_ring(const struct shared_state *state)
{
	__u32 index = bpf_get_smp_processor_id() / state->cpus_per_ring;

	return bpf_map_lookup_elem(&rings, &index);
}

/*
 * Reserves `size` bytes, a constant, and fills in the header. The rest holds older records, so
 * write all of it. On NULL the ring is full, and the caller counts what was lost.
 * Test the result at once: if the test is not merged with the one here, Linux 6.1 sees a leak.
 */
static __always_inline void *record_reserve(const struct shared_state *state, __u32 size,
					    enum source_id source, __u8 kind, __u32 tid, __u64 time)
{
	void *ring = own_ring(state);

	if (!ring)
		return NULL;
	return fill_header(bpf_ringbuf_reserve(ring, size, 0), source, kind, tid, time);
}

/* The readers poll, because a wake-up would cost the target an interrupt. */
static __always_inline void record_submit(void *record)
{
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
}

/* For a record whose size is known only at run time. On false, the caller counts what was lost. */
static __always_inline bool record_output(const struct shared_state *state, void *record,
					  __u64 size)
{
	void *ring = own_ring(state);

	return ring && bpf_ringbuf_output(ring, record, size, BPF_RB_NO_WAKEUP) == 0;
}

static __always_inline void *control_reserve(__u32 size, enum source_id source, __u8 kind,
					     __u32 tid, __u64 time)
{
	return fill_header(bpf_ringbuf_reserve(&control, size, 0), source, kind, tid, time);
}

static __always_inline void control_submit(void *record)
{
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
}
