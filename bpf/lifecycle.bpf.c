/* Follows the target's threads and children, and tells ebprof when there is more to attach to. */
#include "bpf/lifecycle.h"
#include "bpf/common.bpf.h"

struct signal_struct___ending {
	struct mm_struct *oom_mm; /* set once the OOM killer has chosen the process */
} __attribute__((preserve_access_index));

struct task_struct___ending {
	int exit_code;
	struct signal_struct___ending *signal;
} __attribute__((preserve_access_index));

static __always_inline struct thread_record *describe(const struct shared_state *state,
						      struct task_struct *task,
						      enum thread_record_kind kind, __u32 other)
{
	struct thread_record *record =
		control_reserve(sizeof(*record), SOURCE_ID_RECORDER, kind, task_tid(state, task),
				bpf_ktime_get_boot_ns());

	if (!record) {
		count_lost(SOURCE_ID_RECORDER, 1);
		return NULL;
	}
	record->pid = task_pid(state, task);
	record->inner_tid = task_inner_tid(task);
	record->other = other;
	record->ending = 0;
	bpf_core_read(record->name, sizeof(record->name), &task->comm);
	return record;
}

static __always_inline void send(struct thread_record *record, bool urgent)
{
	if (record)
		bpf_ringbuf_submit(record, urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

/* Run once by ebprof, on its own thread. */
SEC("raw_tp")
int find_pid_namespace(void *context)
{
	struct shared_state *state = shared_state();
	struct pid *pid = BPF_CORE_READ(bpf_get_current_task_btf(), thread_pid);
	__u32 level = BPF_CORE_READ(pid, level);
	struct upid *number = pid_at_level(pid, level);

	if (!state)
		return 1;
	state->pid_level = level;
	state->pid_namespace = (__u64)BPF_CORE_READ(number, ns);
	return 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
	struct shared_state *state = shared_state();
	bool new_process = child->pid == child->tgid;

	if (!state)
		return 0;

	__u32 pid = task_pid(state, child);
	__u64 *word = &state->targets[pid / 64 & (PID_LIMIT / 64 - 1)], bit = 1ULL << pid % 64;

	/* A bit outlives its process, so it is settled here, whenever a pid is given out again. */
	if (!is_target(state, parent)) {
		if (new_process && *word & bit)
			__sync_fetch_and_and(word, ~bit);
		return 0;
	}
	if (new_process && pid)
		__sync_fetch_and_or(word, bit);
	send(describe(state, child, RECORD_THREAD_FORK, task_pid(state, parent)), new_process);
	return 0;
}

/* The kernel gives the old tid only as the host sees it. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task, int old_tid)
{
	struct shared_state *state = shared_state();

	if (!state || !is_target(state, task))
		return 0;

	__u32 other = old_tid == task->pid ? task_tid(state, task) : state->pid_level ? 0 : old_tid;

	send(describe(state, task, RECORD_THREAD_EXEC, other), true);
	return 0;
}

SEC("tp_btf/task_rename")
int BPF_PROG(on_rename, struct task_struct *task, const char *name)
{
	struct shared_state *state = shared_state();

	if (!state || !is_target(state, task))
		return 0;

	struct thread_record *record = describe(state, task, RECORD_THREAD_RENAME, 0);

	if (record)
		bpf_probe_read_kernel_str(record->name, sizeof(record->name), name);
	send(record, false);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
	struct shared_state *state = shared_state();

	if (!state || !is_target(state, task))
		return 0;

	bool last = BPF_CORE_READ(task, signal, live.counter) == 0;
	struct thread_record *record = describe(state, task, RECORD_THREAD_EXIT, last);
	struct task_struct___ending *ending = (void *)task;

	if (record)
		record->ending = ENDING_KNOWN | (BPF_CORE_READ(ending, exit_code) & ENDING_STATUS) |
				 (BPF_CORE_READ(ending, signal, oom_mm) ? ENDING_OOM_KILLED : 0);
	send(record, last);
	return 0;
}

SEC("tp_btf/cgroup_attach_task")
int on_cgroup_move(void *context)
{
	struct shared_state *state = shared_state();

	if (state)
		send(describe(state, bpf_get_current_task_btf(), RECORD_CGROUPS_CHANGED, 0), true);
	return 0;
}

/* On the function that the dynamic loader calls for debuggers. */
SEC("uprobe")
int on_libraries_changed(void *context)
{
	struct shared_state *state = shared_state();

	if (state)
		send(describe(state, bpf_get_current_task_btf(), RECORD_LIBRARIES_CHANGED, 0),
		     true);
	return 0;
}
