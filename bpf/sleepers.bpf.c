/*
 * Finds the targets' threads that are off their CPUs, so that ebprof can read their stacks from
 * outside. Both programs run in ebprof's own time.
 */
#include "bpf/sleepers.h"
#include "bpf/endpoint.bpf.h"
#include "bpf/sched_switch.bpf.h"
#include "bpf/sleepers_sighting.h"
#include "bpf/sleepers_x86_64.bpf.h"
#include "bpf/stacks.bpf.h"
#include "vmlinux/sleepers.h"

#define RWSEM_WRITER_OR_WAITERS 0x3

/* 0 asks for every thread. Else for those that have slept since before this time, once each. */
__u64 asleep_before;
/* One thread of ebprof runs the programs, so one of each is enough. */
struct sighting sighting;
struct descriptor_facts descriptor;

static __always_inline bool is_on_cpu(struct task_struct *task)
{
	struct task_struct___sleeper *sleeper = (void *)task;

	return bpf_core_field_exists(sleeper->on_cpu) &&
	       BPF_CORE_READ_BITFIELD_PROBED(sleeper, on_cpu);
}

static __always_inline bool is_frozen(struct task_struct *task)
{
	struct task_struct___sleeper *sleeper = (void *)task;

	return bpf_core_field_exists(sleeper->frozen) &&
	       BPF_CORE_READ_BITFIELD_PROBED(sleeper, frozen);
}

static __always_inline __u64 switches_of(struct task_struct *task)
{
	struct task_struct___waiting *counted = waiting(task);

	return BPF_CORE_READ(counted, nvcsw) + BPF_CORE_READ(counted, nivcsw);
}

/* A read of its memory would have to wait, perhaps for as long as the job is hung. */
static __always_inline bool is_locked(struct mm_struct___sleeper *memory)
{
	return bpf_core_field_exists(memory->mmap_lock.count.counter) &&
	       BPF_CORE_READ(memory, mmap_lock.count.counter) & RWSEM_WRITER_OR_WAITERS;
}

/* NULL unless the scheduler's programs agree that it is asleep. */
static __always_inline struct sched_thread *sleeping_thread(__u32 pid, __u32 tid, char letter)
{
	struct sched_thread *thread = bpf_map_lookup_elem(&threads, &tid);

	if (!thread) {
		struct sched_thread blocked = {
			{ .off = SCHED_LONG_AGO, .pid = pid, .off_state = letter }
		};

		bpf_map_update_elem(&threads, &tid, &blocked, BPF_NOEXIST);
		thread = bpf_map_lookup_elem(&threads, &tid);
	}
	return thread && !thread->cycle.on && !thread->cycle.woken ? thread : NULL;
}

/* True of most threads in most rounds, so it is asked first. */
static __always_inline bool was_seen(__u32 tid)
{
	const struct sched_thread *thread = bpf_map_lookup_elem(&threads, &tid);

	return thread && thread->seen_sleep == sched_sleep_start(&thread->cycle);
}

static __always_inline void take_stack(struct task_struct *task, struct taken_stack *taken)
{
	long size = bpf_get_task_stack(task, taken->kernel, sizeof(taken->kernel), 0);

	taken->kernel_count = size > 0 ? (__u64)size / sizeof(__u64) : 0;
	taken->user_state = read_registers(task, taken);
	if (!task->mm)
		taken->user_state = USER_NONE;
	else if (BPF_CORE_READ_BITFIELD_PROBED((struct task_struct___stacks *)task, in_execve))
		taken->user_state = USER_IN_EXEC;
	taken->trampoline = 0;
	find_hidden_returns(task, taken);
	taken->pieces[0] = used_stack(task, taken->registers[REGISTER_SP]);
	/* Unlike a program's, ebprof's read faults pages in, so a near top is not enough. */
	if (!keep_to_mapping(task, &taken->pieces[0]))
		sighting.memory_locked = true;
}

SEC("iter/task")
int find_sleepers(struct bpf_iter__task *context)
{
	struct shared_state *state = armed_state();
	struct task_struct *task = context->task;

	if (!state || !task || !is_target(state, task) || task->flags & (PF_EXITING | PF_IO_WORKER))
		return 0;

	__u32 tid = task_tid(state, task);

	if (asleep_before && was_seen(tid))
		return 0;

	/* The count comes first, so that it vouches for all that follows. */
	__u64 switches = switches_of(task);
	bool on_cpu = is_on_cpu(task);
	char letter = on_cpu ? 'R' : state_letter(task->__state);
	__u32 pid = task_pid(state, task);
	struct sched_thread *thread = letter == 'R' ? NULL : sleeping_thread(pid, tid, letter);
	__u64 since = thread ? sched_sleep_start(&thread->cycle) : 0;
	struct mm_struct___sleeper *memory = (void *)task->mm;

	if (asleep_before && (!thread || since > asleep_before || is_locked(memory)))
		return 0;

	sighting.task = (__u64)task;
	sighting.switches = switches;
	sighting.since = since;
	sighting.thread_pointer = thread_stack_top(task);
	sighting.inner_tid = task_inner_tid(task);
	sighting.state = letter;
	sighting.on_cpu = on_cpu;
	sighting.frozen = is_frozen(task);
	sighting.memory_locked = is_locked(memory);
	__builtin_memset(&sighting.taken, 0, offsetof(struct taken_stack, kernel));
	sighting.taken.header.tid = tid;
	sighting.taken.pid = pid;
	if (!on_cpu) {
		read_call(task, &sighting);
		take_stack(task, &sighting.taken);
	}
	/* If the output is full, the kernel comes back to this thread. */
	if (bpf_seq_write(context->meta->seq, &sighting, sizeof(sighting)) == 0 && thread &&
	    !sighting.memory_locked)
		thread->seen_sleep = since;
	return 0;
}

static __always_inline void describe_descriptor(const struct shared_state *state,
						struct task_struct *task, __u32 number)
{
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct file *file = NULL;

	__builtin_memset(&descriptor, 0, sizeof(descriptor));
	if (number >= BPF_CORE_READ(table, max_fds))
		return;
	bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + number);
	descriptor.type = BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT;
	if (descriptor.type != S_IFSOCK)
		return;

	struct socket *socket = BPF_CORE_READ(file, private_data);
	struct sock *sk = BPF_CORE_READ(socket, sk);
	struct sock___sleeper *connected = (void *)sk;

	endpoints_read(&descriptor.ends, sk);
	descriptor.family = BPF_CORE_READ(sk, __sk_common.skc_family);
	descriptor.protocol = BPF_CORE_READ(sk, sk_protocol);
	if (descriptor.family == AF_UNIX)
		descriptor.peer_pid = pid_number(state, BPF_CORE_READ(connected, sk_peer_pid));
}

/*
 * Called with a sighting's task, switches and tid, and a descriptor to describe. True if the thread
 * has not run since. The task may have been freed, so it is only ever probed.
 */
SEC("raw_tp")
int confirm(struct bpf_raw_tracepoint_args *context)
{
	struct shared_state *state = shared_state();
	struct task_struct *task = (void *)context->args[0];
	__u64 switches = context->args[1], tid = context->args[2];

	if (!state)
		return false;
	describe_descriptor(state, task, context->args[3]);
	return !is_on_cpu(task) && switches_of(task) == switches &&
	       pid_number(state, BPF_CORE_READ(task, thread_pid)) == tid;
}
