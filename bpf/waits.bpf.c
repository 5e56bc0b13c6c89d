/*
 * Says what a target's sleeps were for: a socket, a file or a page. It works from context switches,
 * because the system call tracepoints would slow every call on the host. The sleeps of one call
 * make one wait.
 */
#include "bpf/waits_survey.bpf.h"
#include "bpf/waits_waiter.bpf.h"

static __always_inline void leave(const struct shared_state *state, struct task_struct *task,
				  const struct switch_facts *facts)
{
	const struct pt_regs *registers = saved_registers(task);
	__u8 call = wanted_call(task, registers);
	/* Lustre waits for its servers in state I, to stay out of the load average. */
	bool sleeps = facts->leaves_in == 'S' || facts->leaves_in == 'D' || facts->leaves_in == 'I';
	__u64 file = 0;

	if (!call || (sleeps && !find_file(task, registers, &call, facts->leaves_in == 'S', &file)))
		return;

	__u32 tid = task_tid(state, task);
	struct waiter *waiter = sleeps ? waiter_of(task, tid) : bpf_map_lookup_elem(&waiters, &tid);

	if (!waiter)
		return;

	bool same_call = stayed_in_kernel(task) && waiter->switches + 1 == switch_count(task) &&
			 waiter->digest == call_digest(task, registers);

	if (!sleeps) {
		waiter->switches += same_call;
		waiter->asleep_since = 0;
		return;
	}
	if (!same_call || file != waiter->file || !waiter->wait.sleeps ||
	    is_poll(traits[call].finder))
		begin_wait(waiter, tid, task_pid(state, task), call, facts->now);
	begin_sleep(waiter, task, registers, file, facts->now);
}

static __always_inline enum sched_sleep
sleep_found(struct task_struct *task, const struct scene *scene, const struct waiter *waiter)
{
	if (scene->found.subject != SUBJECT_SOCKET)
		return ASLEEP_FILE;

	bool is_first = scene->file == file_of_descriptor(task, waiter->descriptor);

	/* sendfile names its destination first, and splice its source. */
	return is_first == (scene->finder == FIND_BY_FIRST_SECOND) ? ASLEEP_SEND : ASLEEP_RECV;
}

static __always_inline void arrive(const struct shared_state *state, struct task_struct *task,
				   const struct switch_facts *facts)
{
	const struct pt_regs *registers = saved_registers(task);
	__u8 call = wanted_call(task, registers);

	/* A poll is looked at only once it has proved long. */
	if (!call || (is_poll(traits[call].finder) && facts->woken - facts->off < LONG_WAIT_NS))
		return;

	__u32 tid = task_tid(state, task);
	struct waiter *waiter = bpf_map_lookup_elem(&waiters, &tid);

	if (!is_asleep(waiter, task))
		return;

	struct scene *scene = set_scene(SCENE_OF_SWITCH, task, registers, waiter);

	end_sleep(scene, waiter, tid, facts->woken);
	if (scene && scene->found.subject && needs_closer_look(scene->finder))
		correct_sleep(tid, sleep_found(task, scene, waiter));
}

/* The kernel skipped the thread's arrival. Its stack has changed, but a descriptor may hold. */
static __always_inline void arrive_late(const struct shared_state *state, struct task_struct *task,
					__u64 woken)
{
	__u32 tid = task_tid(state, task);
	struct waiter *waiter = bpf_map_lookup_elem(&waiters, &tid);

	if (!waiter || !waiter->asleep_since || waiter->switches + 1 != switch_count(task))
		return;

	struct scene *scene = set_scene(SCENE_OF_SWITCH, task, NULL, waiter);

	if (!scene)
		return;
	if (scene->finder == FIND_BY_PATH)
		scene->finder = FIND_ANY_MOUNT;
	if (scene->finder == FIND_ANY_MOUNT ||
	    (has_descriptor(scene->finder) &&
	     file_of_descriptor(task, waiter->descriptor) == waiter->file))
		end_sleep(scene, waiter, tid, woken);
	else if (woken - waiter->asleep_since >= LONG_WAIT_NS)
		__sync_fetch_and_add(&missed_sleeps, 1);
}

/* The scheduler's program calls this one, for targets alone. */
SEC("tp_btf/sched_switch")
int BPF_PROG(after_switch, bool preempted, struct task_struct *previous, struct task_struct *next)
{
	struct shared_state *state = shared_state();
	struct switch_facts *facts = switch_facts();

	if (!state || !facts)
		return 0;
	if (facts->missed_waking)
		arrive_late(state, previous, facts->missed_waking);
	if (facts->leaves_in && facts->leaves_for != ASLEEP_PIPE)
		leave(state, previous, facts);
	if (facts->woken)
		arrive(state, next, facts);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_waiter_exit, struct task_struct *task)
{
	struct shared_state *state = armed_state();

	if (!state || !is_target(state, task))
		return 0;

	__u32 tid = task_tid(state, task);
	struct waiter *waiter = waiter_of(task, tid);

	if (!waiter)
		return 0;
	send_growth(waiter, tid);
	update_accounts(task, waiter);
	bpf_map_delete_elem(&waiters, &tid);
	return 0;
}
