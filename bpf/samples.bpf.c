/* Takes the stack of the target that a CPU's clock interrupts. */
#include "bpf/stacks.bpf.h"

/* A program that knows an interpreter too, and takes the samples in place of this one. */
struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} successor SEC(".maps");

SEC("perf_event")
int on_clock(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct shared_state *state = armed_state();

	/* In a pid namespace, a thread loses its id a moment before it last runs. */
	if (!state || !is_target(state, task) || !task_tid(state, task))
		return 0;
	bpf_tail_call(context, &successor, 0);
	send_sample(context, state, bpf_ktime_get_boot_ns());
	return 0;
}
