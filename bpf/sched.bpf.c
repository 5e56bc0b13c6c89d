/* Tracks each target thread's turn in a map, and sends it whole when the thread leaves its CPU. */
#include "bpf/context.bpf.h"
#include "bpf/sched_listeners.bpf.h"
#include "bpf/sched_sleeps_x86_64.bpf.h"
#include "bpf/sched_switch.bpf.h"
#include "bpf/sched_throttling.bpf.h"
#include "bpf/sleepers_lengths.bpf.h"

const volatile bool switch_gives_state;
const volatile bool sends_cycles; /* false if it runs only for its listener */

/* A thread's last cycle is sent while it is exiting, and no other may follow it. */
static __always_inline struct sched_thread *thread_of(const struct shared_state *state,
						      struct task_struct *task, __u32 tid)
{
	struct sched_thread *thread = bpf_map_lookup_elem(&threads, &tid);

	if (thread || task->flags & PF_EXITING)
		return thread;

	struct sched_thread fresh = { .cycle.pid = task_pid(state, task) };

	bpf_map_update_elem(&threads, &tid, &fresh, BPF_NOEXIST);
	thread = bpf_map_lookup_elem(&threads, &tid);
	if (!thread)
		count_lost(SOURCE_ID_SCHED, 1);
	return thread;
}

static __always_inline void note_other(const struct shared_state *state, struct sched_other *other,
				       struct task_struct *task, enum sched_cause cause)
{
	other->pid = task_pid(state, task);
	other->tid = task_tid(state, task);
	other->cpu = bpf_get_smp_processor_id();
	other->cause = cause;
	__builtin_memcpy(other->name, task->comm, sizeof(other->name));
}

static __always_inline void note_running(struct sched_cycle *cycle, struct task_struct *task)
{
	cycle->cpu = bpf_get_smp_processor_id();
	cycle->priority = task->prio < 0 ? 0 : task->prio;
}

static __always_inline void note_sleep(struct sched_cycle *cycle, struct sleep sleep)
{
	cycle->asleep_in = sleep.kind;
	cycle->futex = sleep.futex;
}

/*
 * With no switch at all, it has been on this CPU since it became a target. Otherwise the kernel
 * skipped this program at its arrival, and the scheduler's account of the turn gives the time.
 */
static __always_inline void recover_switch_in(struct sched_cycle *cycle, struct task_struct *task,
					      __u64 now)
{
	__u64 ran = task->se.sum_exec_runtime - task->se.prev_sum_exec_runtime;
	__u64 earliest = cycle->woken ?: cycle->off;

	if (cycle->off)
		cycle->on = ran < now - earliest ? now - ran : earliest;
	if (!cycle->off || !cycle->woken)
		cycle->woken = cycle->on;
}

static __always_inline void send_cycle(const struct shared_state *state, struct task_struct *task,
				       __u32 tid, struct sched_cycle *cycle, char end_state,
				       __u64 now)
{
	if (!cycle->on)
		recover_switch_in(cycle, task, now);
	if (!sends_cycles)
		return;

	struct sched_record *record =
		record_reserve(state, sizeof(*record), SOURCE_ID_SCHED, SCHED_CYCLE, tid, now);

	if (!record) {
		count_lost(SOURCE_ID_SCHED, sched_cycle_spans(cycle));
		return;
	}
	record->cycle = *cycle;
	record->cycle.end_state = end_state;
	note_running(&record->cycle, task);
	record_submit(record);
}

static __always_inline void switch_out(const struct shared_state *state, struct task_struct *task,
				       unsigned int left_in, struct task_struct *next,
				       struct switch_facts *facts)
{
	char letter = state_letter(left_in);
	__u32 tid = task_tid(state, task);
	struct sched_thread *thread = thread_of(state, task, tid);
	__u64 now = facts->now;

	if (!thread)
		return;

	bool missed = !thread->cycle.on && thread->cycle.off && thread->cycle.off_state != 'R';

	send_cycle(state, task, tid, &thread->cycle, letter, now);
	send_sleep(state, tid, thread, false, now);
	facts->leaves_in = letter;
	facts->missed_waking = missed ? thread->cycle.woken : 0;
	thread->cycle.off = now;
	thread->cycle.off_state = letter;
	thread->cycle.woken = letter == 'R' ? now : 0;
	thread->cycle.other.cause = CAUSE_UNKNOWN;
	thread->cycle.other.throttled = letter == 'R' && is_throttled(task);
	if (letter == 'R') {
		note_other(state, &thread->cycle.other, next, CAUSE_PREEMPTED);
		note_queue(thread, task);
	}
	note_sleep(&thread->cycle, sleep_of(task, left_in));
	facts->leaves_for = thread->cycle.asleep_in;
	/* Last, because from here on a waker on another CPU writes to the cycle. */
	barrier();
	thread->cycle.on = 0;
}

static __always_inline void switch_in(const struct shared_state *state, struct task_struct *task,
				      struct switch_facts *facts)
{
	struct sched_thread *thread = thread_of(state, task, task_tid(state, task));
	__u64 now = facts->now;

	if (!thread)
		return;
	if (!thread->cycle.woken && thread->early_waker.cause != CAUSE_UNKNOWN) {
		thread->cycle.woken = thread->cycle.off;
		thread->cycle.other = thread->early_waker;
	} else if (!thread->cycle.woken && thread->cycle.off) {
		/* Its wake-up was skipped too, so it counts as blocked to the last. */
		thread->cycle.woken = now;
	}
	if (was_throttled_meanwhile(thread, now))
		thread->cycle.other.throttled = true;
	thread->early_waker.cause = CAUSE_UNKNOWN;
	thread->cycle.on = now;
	note_running(&thread->cycle, task);
	facts->off = thread->cycle.off;
	facts->woken = thread->cycle.off_state == 'R' ? 0 : thread->cycle.woken ?: now;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempted, struct task_struct *previous, struct task_struct *next)
{
	struct shared_state *state = armed_state();

	if (!state)
		return 0;

	bool leaves = is_target(state, previous), arrives = is_target(state, next);

	if (!leaves && !arrives)
		return 0;

	struct switch_facts *facts = switch_facts();

	if (!facts)
		return 0;
	*facts = (struct switch_facts){ bpf_ktime_get_boot_ns() };
	if (leaves) {
		/* The task's own field may have been changed by a waker already. */
		unsigned int left_in =
			switch_gives_state ? ctx[3] : BPF_CORE_READ(previous, __state);

		switch_out(state, previous, preempted ? 0 : left_in, next, facts);
	}
	if (arrives)
		switch_in(state, next, facts);
	bpf_tail_call(ctx, &listener, LISTENER_GIL);
	bpf_tail_call(ctx, &listener, LISTENER_WAITS);
	return 0;
}

/* An interrupt runs on top of whatever thread was there, which must not get the blame. */
static __always_inline enum sched_cause waking_context(struct task_struct *current)
{
	__u32 count;

	if (!read_preempt_count(current, &count))
		return current->pid ? CAUSE_WOKEN : CAUSE_WOKEN_BY_INTERRUPT;
	if (count & interrupt_bits)
		return CAUSE_WOKEN_BY_INTERRUPT;
	return count & SERVING_SOFTIRQ ? CAUSE_WOKEN_BY_SOFTIRQ : CAUSE_WOKEN_BY_THREAD;
}

static __always_inline void wake(struct task_struct *task, bool born)
{
	struct shared_state *state = armed_state();

	if (!state || !is_target(state, task))
		return;

	struct task_struct *current = bpf_get_current_task_btf();
	struct sched_thread *thread = thread_of(state, task, task_tid(state, task));
	__u64 now = bpf_ktime_get_boot_ns();

	if (!thread)
		return;
	if (born)
		thread->cycle = (struct sched_cycle){ .off = now, .pid = task_pid(state, task) };
	if (thread->cycle.on) {
		note_other(state, &thread->early_waker, current, waking_context(current));
	} else if (!thread->cycle.woken) {
		note_other(state, &thread->cycle.other, current, waking_context(current));
		note_queue(thread, task);
		if (thread->cycle.off <= SCHED_LONG_AGO && !thread->cycle.asleep_in)
			note_sleep(&thread->cycle, sleep_of(task, task->__state));
		thread->cycle.woken = now;
	}
}

SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
	wake(task, false);
	return 0;
}

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_birth, struct task_struct *task)
{
	wake(task, true);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
	struct shared_state *state = armed_state();

	if (!state || !is_target(state, task))
		return 0;

	__u32 tid = task_tid(state, task);
	struct sched_thread *thread = bpf_map_lookup_elem(&threads, &tid);
	struct sched_cycle cycle = { .pid = task_pid(state, task) };
	__u64 now = bpf_ktime_get_boot_ns();

	if (thread)
		cycle = thread->cycle;
	send_cycle(state, task, tid, &cycle, 'X', now);
	if (thread)
		send_sleep(state, tid, thread, true, now);
	bpf_map_delete_elem(&threads, &tid);
	return 0;
}

static __always_inline bool is_still_in_first_sleep(const volatile struct sched_cycle *cycle)
{
	return cycle->off == SCHED_LONG_AGO && !cycle->woken && !cycle->on;
}

/* ebprof runs it once it has entered the threads that were asleep before they became targets. */
SEC("iter/task")
int name_first_sleeps(struct bpf_iter__task *context)
{
	struct shared_state *state = shared_state();
	struct task_struct *task = context->task;

	if (!state || !task || !is_target(state, task))
		return 0;

	__u32 tid = task_tid(state, task);
	struct sched_thread *thread = bpf_map_lookup_elem(&threads, &tid);

	if (!thread || thread->cycle.asleep_in || !is_still_in_first_sleep(&thread->cycle))
		return 0;

	struct sleep sleep = sleep_of(task, task->__state);

	if (is_still_in_first_sleep(&thread->cycle))
		note_sleep(&thread->cycle, sleep);
	return 0;
}
