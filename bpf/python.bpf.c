/* Takes the samples once a target runs Python, and adds the thread's Python frames to each. */
#include "bpf/python_processes.bpf.h"
#include "bpf/python_x86_64.bpf.h"
#include "bpf/stacks.bpf.h"

#define PYTHON_ROUTINE __noinline
#include "bpf/python_walk.h"

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct python_walk);
} python_walks SEC(".maps");

/* What names the frames. The stack worker empties it before it looks at a stack. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4 * 1024 * 1024);
} python_code SEC(".maps");

/* Code that has been sent, each in the slot that its digest picks. It needs no lock. */
#define PYTHON_SENT_SLOTS 65536

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, PYTHON_SENT_SLOTS);
	__type(key, __u32);
	__type(value, __u64[2]);
} python_sent SEC(".maps");

PYTHON_INLINE bool python_read(struct python_walk *walk, void *to, __u64 size, __u64 address)
{
	return bpf_probe_read_user(to, size, (void *)address) == 0;
}

/* What does not fit in the ring is sent at the next sample. */
PYTHON_INLINE bool python_send(struct python_walk *walk, struct python_code_part *part, __u64 size)
{
	return bpf_ringbuf_output(&python_code, part, size, BPF_RB_NO_WAKEUP) == 0;
}

PYTHON_INLINE __u64 *python_sent_slot(__u64 code)
{
	__u32 index = code % PYTHON_SENT_SLOTS;

	return bpf_map_lookup_elem(&python_sent, &index);
}

PYTHON_INLINE bool python_was_sent(struct python_walk *walk, __u64 code)
{
	__u64 *slot = python_sent_slot(code);

	return slot && (slot[0] == code || slot[1] == code);
}

PYTHON_INLINE void python_mark_sent(struct python_walk *walk, __u64 code)
{
	__u64 *slot = python_sent_slot(code);

	if (!slot)
		return;
	slot[1] = slot[0];
	slot[0] = code;
}

/* False if the ring is full. */
static __always_inline bool send_frames(const struct shared_state *state, struct task_struct *task,
					__u64 now)
{
	struct python_process *process = python_process_of(state, task);
	__u32 zero = 0;
	struct python_walk *walk = bpf_map_lookup_elem(&python_walks, &zero);

	if (!process || !walk)
		return true;
	walk->process = *process;
	walk->thread_pointer = thread_pointer_of(task);
	walk->ip = user_ip_of(task);
	python_walk(walk);

	__u64 count = walk->stack.count;

	PYTHON_PIN(count);
	if (!count || count > PYTHON_MAX_FRAMES)
		return true;
	fill_header(&walk->stack.header, STACK_SCRIPT_SOURCE, 0, task_tid(state, task), now);
	return stack_send_script(&walk->stack, PYTHON_STACK_SIZE(count));
}

/* The sampler's program calls this one, for targets alone. */
SEC("perf_event")
int python_sample(void *context)
{
	struct shared_state *state = shared_state();
	__u64 now = bpf_ktime_get_boot_ns();

	if (!state)
		return 0;
	if (send_frames(state, bpf_get_current_task_btf(), now))
		send_sample(context, state, now);
	else
		count_lost(SOURCE_ID_SAMPLES, 1);
	return 0;
}
