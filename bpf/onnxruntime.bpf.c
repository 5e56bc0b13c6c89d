/*
 * Times ONNX Runtime's runs and nodes from probes on their entries and exits. A call is known by
 * where its return address is, which also shows the calls that an exception has left. A span
 * carries its own names, since a session's memory is reused by the next.
 */
#include "bpf/onnxruntime.h"
#include "bpf/common.bpf.h"
#include "bpf/funcs_x86_64.bpf.h"
#include "bpf/onnxruntime_x86_64.bpf.h"

/* Only those that are in a call. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, ORT_MAX_THREADS);
	__type(key, struct ort_thread_key);
	__type(value, struct ort_thread);
} threads SEC(".maps");

static const struct ort_thread idle_thread;

bool saw_known_node, saw_unknown_node;

static __always_inline void send(const struct shared_state *state, struct ort_frame *frame)
{
	__u64 size = ort_text_size(&frame->span);

	barrier_var(size);
	if (!frame->span.header.kind || size > sizeof(frame->text) ||
	    !record_output(state, &frame->span, sizeof(frame->span) + size))
		count_lost(SOURCE_ID_ONNXRUNTIME, 1);
}

/* Ends the calls at or below the address. With `now`, the one that is at it has returned. */
static __always_inline void unwind(const struct shared_state *state, struct ort_thread *thread,
				   __u64 address, __u64 now)
{
	for (int i = 0; i < ORT_MAX_DEPTH; i++) {
		__u64 top = thread->depth - 1;

		barrier_var(top);
		if (top >= ORT_MAX_DEPTH)
			return;

		struct ort_frame *frame = &thread->frames[top];

		if (frame->address > address)
			return;
		frame->span.ending = ORT_THROWN;
		if (now && frame->address == address) {
			frame->span.ending = ORT_RETURNED;
			frame->span.duration = now - frame->span.header.time;
		}
		send(state, frame);
		thread->depth = top;
	}
}

/* NULL if there is no room. */
static __always_inline struct ort_frame *next_frame(struct ort_thread *thread)
{
	__u64 depth = thread->depth;

	barrier_var(depth);
	return depth < ORT_MAX_DEPTH ? &thread->frames[depth] : NULL;
}

static __always_inline struct ort_thread_key own_key(const struct shared_state *state)
{
	struct task_struct *task = bpf_get_current_task_btf();

	return (struct ort_thread_key){ (__u64)task->mm, task_pid(state, task),
					task_tid(state, task) };
}

static __always_inline int enter(struct pt_regs *regs, bool may_sleep)
{
	union funcs_site site = { bpf_get_attach_cookie(regs) };
	const struct shared_state *state = armed_state();

	if (!state || !is_target(state, bpf_get_current_task_btf()))
		return 0;

	__u64 address = frame_address(regs, site);
	struct ort_thread_key key = own_key(state);
	struct ort_thread *thread = bpf_map_lookup_elem(&threads, &key);
	struct ort_frame *frame = NULL;
	__u8 kind = site.function;

	if (!thread && !bpf_map_update_elem(&threads, &key, &idle_thread, BPF_NOEXIST))
		thread = bpf_map_lookup_elem(&threads, &key);
	if (thread) {
		unwind(state, thread, address, 0);
		frame = next_frame(thread);
	}
	if (!frame) {
		count_lost(SOURCE_ID_ONNXRUNTIME, 1);
		return 0;
	}
	frame->address = address;
	frame->span = (struct ort_span){ .subject = called_object(regs), .pid = key.pid };
	if (kind == ORT_NODE && !describe_node(frame, regs, may_sleep)) {
		saw_unknown_node = true;
		kind = 0;
	}
	/* Written once, since every CPU shares its cache line. */
	if (kind == ORT_NODE && !saw_known_node)
		saw_known_node = true;
	fill_header(&frame->span.header, SOURCE_ID_ONNXRUNTIME, kind, key.tid,
		    bpf_ktime_get_boot_ns());
	thread->depth++;
	return 0;
}

/* A run never touches a node's name, so swap or NUMA balancing may have unmapped it for good. */
SEC("uprobe.s")
int on_entry(struct pt_regs *regs)
{
	return enter(regs, true);
}

SEC("uprobe")
int on_entry_awake(struct pt_regs *regs)
{
	return enter(regs, false);
}

SEC("uprobe")
int on_exit(struct pt_regs *regs)
{
	__u64 now = bpf_ktime_get_boot_ns();
	union funcs_site site = { bpf_get_attach_cookie(regs) };
	const struct shared_state *state = armed_state();

	if (!state ||
	    !(branch_taken(regs, site.condition) ? site.exit_if_taken : site.exit_if_not_taken))
		return 0;

	struct ort_thread_key key = own_key(state);
	struct ort_thread *thread = bpf_map_lookup_elem(&threads, &key);

	if (!thread)
		return 0;
	unwind(state, thread, frame_address(regs, site), now);
	if (!thread->depth)
		bpf_map_delete_elem(&threads, &key);
	return 0;
}
