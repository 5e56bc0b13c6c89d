/*
 * Times the waits for the GIL, which are sleeps on a futex that lies within it. A waiter wakes at
 * each switch interval to ask for the GIL again, so one wait is often several sleeps.
 */
#include "bpf/python_processes.bpf.h"
#include "bpf/python_x86_64.bpf.h"
#include "bpf/sched_listeners.bpf.h"
#include "bpf/sched_switch.bpf.h"
#include "vmlinux/waiting.h"

/* More than it takes to wake, find the GIL taken, and sleep again. */
#define RETRY_CPU_NS 200000

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, GIL_MAX_WAITERS);
	__type(key, __u32);
	__type(value, struct gil_waiter);
} gil_waiters SEC(".maps");

static __always_inline __u32 tid_at(__u64 thread_pointer)
{
	__u32 tid = 0;

	bpf_probe_read_user(&tid, sizeof(tid), (void *)(thread_pointer + PTHREAD_TID));
	return tid;
}

/* The thread's own id shows whether this libc keeps them where they are sought. */
static __always_inline __u32 holder_tid(struct task_struct *task, __u64 holder)
{
	return tid_at(thread_pointer_of(task)) == task_inner_tid(task) ? tid_at(holder) : 0;
}

static __always_inline void send_wait(const struct shared_state *state, __u32 tid,
				      const struct gil_wait *wait)
{
	struct gil_wait_record *record = record_reserve(state, sizeof(*record), SOURCE_ID_PYTHON,
							PYTHON_GIL_WAIT, tid, wait->end);

	if (!record) {
		count_lost(SOURCE_ID_PYTHON, 1);
		return;
	}
	record->wait = *wait;
	record_submit(record);
}

static __always_inline struct gil_waiter *waiter_of(__u32 tid, __u64 now)
{
	struct gil_waiter *waiter = bpf_map_lookup_elem(&gil_waiters, &tid);

	if (waiter)
		return waiter;

	struct gil_waiter fresh = { .first_start = now };

	bpf_map_update_elem(&gil_waiters, &tid, &fresh, BPF_NOEXIST);
	return bpf_map_lookup_elem(&gil_waiters, &tid);
}

/*
 * Had the thread got the GIL and lost it since its last sleep, the GIL would have changed hands
 * twice. Other threads can do that too, but then the sleep ran out and the thread did no work.
 */
static __always_inline bool is_same_wait(const struct gil_waiter *waiter, struct task_struct *task,
					 const struct python_gil *gil, __u64 own_sleeps)
{
	if (!waiter->latest.start || own_sleeps != waiter->own_sleeps + 1)
		return false;
	return gil->switches - waiter->gil_switches < 2 ||
	       (waiter->last_sleep_ns >= gil->interval_us * 1000 &&
		task->se.sum_exec_runtime - waiter->cpu_time < RETRY_CPU_NS);
}

static __always_inline void begin_sleep(const struct shared_state *state, struct task_struct *task,
					__u64 now)
{
	__u64 futex = futex_address_of(task);
	const struct python_process *process = futex ? python_process_of(state, task) : NULL;

	if (!process || futex - process->gil >= PYTHON_GIL_SIZE)
		return;

	__u32 tid = task_tid(state, task);
	struct gil_waiter *waiter = waiter_of(tid, now);
	__u64 own_sleeps = ((struct task_struct___waiting *)task)->nvcsw, holder = 0;
	struct python_gil gil = { 0 };

	correct_sleep(tid, ASLEEP_GIL);
	if (!waiter) {
		count_lost(SOURCE_ID_PYTHON, 1);
		return;
	}
	bpf_probe_read_user(&gil, sizeof(gil), (void *)process->gil);
	bpf_probe_read_user(&holder, sizeof(holder),
			    (void *)(gil.last_holder + process->layout.thread_pointer));

	/* A thread that was made to give the GIL up sleeps until another has taken it. */
	bool had_it = holder == thread_pointer_of(task);

	if (had_it || !is_same_wait(waiter, task, &gil, own_sleeps)) {
		__u64 length = waiter->latest.end - waiter->latest.start;

		if (length >= GIL_LONG_WAIT_NS)
			send_wait(state, tid, &waiter->latest);
		waiter->latest = (struct gil_wait){ now, now, task_pid(state, task) };
		waiter->earlier_ns += length;
	}
	if (!waiter->latest.holder && !had_it)
		waiter->latest.holder = holder_tid(task, holder);
	waiter->asleep_since = now;
	waiter->gil_switches = gil.switches;
	waiter->own_sleeps = own_sleeps;
	waiter->cpu_time = task->se.sum_exec_runtime;
}

static __always_inline void end_sleep(const struct shared_state *state, struct task_struct *task,
				      __u64 woken)
{
	__u32 tid = task_tid(state, task);
	struct gil_waiter *waiter = bpf_map_lookup_elem(&gil_waiters, &tid);

	if (!waiter || !waiter->asleep_since)
		return;
	waiter->latest.end = woken > waiter->asleep_since ? woken : waiter->asleep_since;
	waiter->last_sleep_ns = waiter->latest.end - waiter->asleep_since;
	waiter->asleep_since = 0;
}

/* The scheduler's program calls this one, for targets alone. */
SEC("tp_btf/sched_switch")
int BPF_PROG(gil_switch, bool preempted, struct task_struct *previous, struct task_struct *next)
{
	struct shared_state *state = shared_state();
	struct switch_facts *facts = switch_facts();

	if (!state || !facts)
		return 0;
	if (facts->missed_waking)
		end_sleep(state, previous, facts->missed_waking);
	if (facts->leaves_in == 'S')
		begin_sleep(state, previous, facts->now);
	if (facts->woken && futex_address_of(next))
		end_sleep(state, next, facts->woken);
	bpf_tail_call(ctx, &listener, LISTENER_WAITS);
	return 0;
}
