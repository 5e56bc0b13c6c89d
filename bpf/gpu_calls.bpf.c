/*
 * Sends one record for each call. The entry builds it in the thread's own state, as the probe's
 * cookie directs, and the end sends it from there. The cuda, hip and nccl sources each load a copy,
 * so a call hides the calls that it makes to its own API, and no others.
 *
 * Calls are followed from the moment that their probes are placed, so one that is under way when
 * the window opens is whole.
 */
#include "bpf/gpu_calls_x86_64.bpf.h"
#include "bpf/user_memory.bpf.h"
#include "vmlinux/files.h"

#define MOST_THREADS 4096
#define MOST_KERNELS 32768
#define MOST_STACK_ARGUMENTS (GPU_MOST_ARGUMENTS - GPU_REGISTER_ARGUMENTS)
#define SIZES_PER_READ 32
#define LARGEST_BATCH 4096
#define USUAL_NAME 256

/* The key is the kernel's own thread id. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MOST_THREADS);
	__type(key, __u32);
	__type(value, struct gpu_frame);
} frames SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MOST_KERNELS);
	__type(key, struct gpu_handle);
	__type(value, struct gpu_first_use);
} kernels SEC(".maps");

const volatile __u32 source = SOURCE_ID_CUDA;
const volatile bool can_find_mappings;

bool ended; /* `frames` then holds still, and has the calls that were open */
bool has_new_kernels, saw_a_call, callers[GPU_CALLERS];
__u32 generations[GPU_GENERATIONS];
__u64 handles_lost_at;
static struct gpu_frame no_frame;

/* The compiler may use a copy from before the check, of which older verifiers know no bound. */
static __always_inline __u64 at_most(__u64 value, __u64 limit)
{
	asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(value) : "i"(limit));
	return value;
}

/* Newer kernels inline this, and not bpf_get_current_pid_tgid. */
static __always_inline __u32 own_id(void)
{
	return bpf_get_current_task_btf()->pid;
}

static __always_inline struct gpu_frame *frame_of(__u32 id)
{
	return ended ? NULL : bpf_map_lookup_elem(&frames, &id);
}

static __always_inline struct gpu_frame *add_frame(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct shared_state *state = shared_state();
	struct gpu_frame *frame;
	__u32 id = task->pid;

	if (ended || !state || !is_target(state, task))
		return NULL;
	saw_a_call = callers[at_most(task_pid(state, task) % GPU_CALLERS, GPU_CALLERS - 1)] = true;
	bpf_map_update_elem(&frames, &id, &no_frame, BPF_NOEXIST);
	frame = bpf_map_lookup_elem(&frames, &id);
	if (!frame) {
		count_lost(source, state->armed);
		return NULL;
	}
	frame->call.pid = task_pid(state, task);
	frame->call.header.tid = task_tid(state, task);
	return frame;
}

static __always_inline __u64 argument(const struct gpu_frame *frame, __u64 number)
{
	return frame->words[at_most(number - 1, GPU_REGISTER_ARGUMENTS - 1)];
}

static __always_inline void lose_handles(const struct gpu_frame *frame)
{
	if (!handles_lost_at)
		handles_lost_at = frame->call.header.time;
}

static __always_inline void send_call(struct gpu_frame *frame, enum gpu_calls_kind kind, __u64 end)
{
	struct shared_state *state = shared_state();
	struct gpu_call *call = &frame->call;
	__u64 words = at_most(call->arguments + call->fields + call->outputs,
			      sizeof(frame->words) / sizeof(__u64));

	call->header.kind = kind;
	call->duration = end - call->header.time;
	if (!state || !(state->armed || call->changes_handles) ||
	    record_output(state, call, sizeof(*call) + words * sizeof(__u64)))
		return;
	if (call->changes_handles)
		lose_handles(frame);
	else
		count_lost(source, 1);
}

/* Negative if they cannot be read. */
__noinline __s64 sum_of_some(__u64 address, __u64 count)
{
	__u64 sizes[SIZES_PER_READ] = { 0 }, sum = 0;

	if (bpf_probe_read_user(sizes, at_most(count, SIZES_PER_READ) * sizeof(__u64),
				(void *)address))
		return -1;
	for (int i = 0; i < SIZES_PER_READ; i++)
		sum += sizes[i];
	return sum;
}

__noinline __s64 sum_of_sizes(__u64 address, __u64 count)
{
	__s64 sum = 0;

	if (count > LARGEST_BATCH)
		return -1;
	for (__u64 done = 0; done < LARGEST_BATCH && done < count; done += SIZES_PER_READ) {
		__s64 part = sum_of_some(address + done * sizeof(__u64), count - done);

		if (part < 0)
			return -1;
		sum += part;
	}
	return sum;
}

/* By way of the stack, for which a hardened kernel's check of the destination is quick. */
static __always_inline bool read_stack_arguments(struct pt_regs *regs, __u64 *to, __u64 count,
						 bool may_sleep)
{
	__u64 words[MOST_STACK_ARGUMENTS] = { 0 };

	if (!read_user(words, at_most(count, MOST_STACK_ARGUMENTS) * sizeof(__u64),
		       stack_arguments(regs), may_sleep))
		return false;
	__builtin_memcpy(to, words, sizeof(words));
	return true;
}

static __always_inline void read_arguments(struct pt_regs *regs, struct gpu_frame *frame,
					   union gpu_site site, bool may_sleep)
{
	struct gpu_call *call = &frame->call;
	__u64 count = site.arguments;

	copy_register_arguments(regs, frame->words);
	if (count > GPU_REGISTER_ARGUMENTS &&
	    !read_stack_arguments(regs, frame->words + GPU_REGISTER_ARGUMENTS,
				  count - GPU_REGISTER_ARGUMENTS, may_sleep))
		count = GPU_REGISTER_ARGUMENTS;
	call->arguments = count;
	call->fields = call->outputs = 0;

	__u64 *fields = frame->words + at_most(count, GPU_MOST_ARGUMENTS);

	if (site.is_batch) {
		*fields = sum_of_sizes(argument(frame, 3), argument(frame, 4));
		call->fields = (__s64)*fields >= 0;
	} else if (site.fields_argument &&
		   read_user(fields, at_most(site.fields, GPU_MOST_FIELDS) * sizeof(__u64),
			     argument(frame, site.fields_argument), may_sleep)) {
		call->fields = site.fields;
	}
}

static long describe_mapping(struct task_struct *task, struct vm_area_struct *mapping,
			     struct gpu_address *place)
{
	struct inode *inode = BPF_CORE_READ(mapping, vm_file, f_inode);

	place->inode = BPF_CORE_READ(inode, i_ino);
	place->file_size = BPF_CORE_READ(inode, i_size);
	place->offset = place->address - mapping->vm_start + mapping->vm_pgoff * USER_PAGE_SIZE;
	return 0;
}

static __always_inline __u32 *generation_of(__u32 pid)
{
	return &generations[at_most(pid % GPU_GENERATIONS, GPU_GENERATIONS - 1)];
}

static __always_inline void next_generation(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct shared_state *state = shared_state();

	if (state && is_target(state, task))
		__sync_fetch_and_add(generation_of(task_pid(state, task)), 1);
}

/*
 * The collector finds the kernel's name, from the handle or from the code that used it. The process
 * or the library may be gone by then, so the files are noted now.
 */
static __always_inline void note_kernel(struct pt_regs *regs, struct gpu_frame *frame, __u64 value)
{
	struct gpu_handle handle = { frame->call.pid, *generation_of(frame->call.pid), value };
	struct gpu_handle *recent = &frame->noted[at_most(value / 16 % GPU_NOTED, GPU_NOTED - 1)];

	if (recent->pid && recent->value == value && recent->generation == handle.generation)
		return;
	*recent = handle;
	if (bpf_map_lookup_elem(&kernels, &handle))
		return;

	struct task_struct *task = bpf_get_current_task_btf();
	struct gpu_address stub = { value }, caller = { read_word(frame_address(regs)) };

	if (can_find_mappings) {
		bpf_find_vma(task, stub.address, describe_mapping, &stub, 0);
		bpf_find_vma(task, caller.address, describe_mapping, &caller, 0);
	}

	struct gpu_first_use use = { bpf_ktime_get_boot_ns(), stub, caller,
				     read_word(callers_frame_address(regs)) };

	bpf_map_update_elem(&kernels, &handle, &use, BPF_NOEXIST);
	has_new_kernels = true;
}

/* Whether the thread's call made this one, or jumped to it. Otherwise that call is over. */
static __always_inline bool is_within(const struct gpu_frame *frame, union gpu_site site,
				      __u64 address)
{
	if (address > frame->address || (address < frame->address && frame->site.untimed))
		return false;

	__u64 return_address = read_word(frame->address);

	if (frame->site.by_return_probe)
		return is_trampoline(return_address);
	if (address == frame->address && site.function == frame->site.function)
		return false;
	return return_address == frame->return_address || is_trampoline(return_address);
}

static __always_inline void abandon(struct gpu_frame *frame, __u64 last_seen)
{
	bool unsent = frame->address && !frame->site.untimed;

	frame->address = 0;
	if (unsent)
		send_call(frame, GPU_CALLS_END_UNSEEN, last_seen);
}

static __always_inline int begin_call(struct pt_regs *regs, bool may_sleep)
{
	union gpu_site site = { bpf_get_attach_cookie(regs) };

	if (site.unregisters) {
		next_generation();
		return 0;
	}

	struct gpu_frame *frame = frame_of(own_id()) ?: add_frame();
	__u64 address = frame_address(regs);

	if (!frame || is_within(frame, site, address))
		return 0;
	abandon(frame, frame->call.header.time);
	read_arguments(regs, frame, site, may_sleep);
	if (site.kernel_argument)
		note_kernel(regs, frame, argument(frame, site.kernel_argument));
	if (!site.by_return_probe)
		frame->return_address = read_word(address);
	frame->site = site;
	frame->call.function = site.function;
	frame->call.changes_handles = site.changes_handles;
	frame->call.result = 0;
	fill_header(&frame->call.header, source, GPU_CALLS_OPEN, frame->call.header.tid,
		    bpf_ktime_get_boot_ns());
	if (site.untimed)
		send_call(frame, GPU_CALLS_END_UNSEEN, frame->call.header.time);
	/* The collector reads open calls, and must not see half of one. */
	asm volatile("" ::: "memory");
	frame->address = address;
	return 0;
}

static __always_inline bool read_output(struct gpu_frame *frame, __u64 pointer)
{
	struct gpu_call *call = &frame->call;
	__u64 index = at_most(call->arguments + call->fields + call->outputs,
			      sizeof(frame->words) / sizeof(__u64) - 1);

	if (bpf_probe_read_user(frame->words + index, sizeof(__u64), (void *)pointer))
		return false;
	call->outputs++;
	return true;
}

/* False if it was not read whole, unless this is the last try. `room` is a constant. */
static __always_inline bool send_name(const struct shared_state *state,
				      const struct gpu_frame *frame, __u64 now, __u32 room)
{
	__u64 handle = read_word(argument(frame, 1));
	struct gpu_kernel_name *name =
		record_reserve(state, sizeof(*name) + room, source, GPU_CALLS_KERNEL_NAME,
			       frame->call.header.tid, now);

	if (!name) {
		lose_handles(frame);
		return true;
	}

	long size = bpf_probe_read_user_str(name + 1, room, (void *)argument(frame, 3));

	if ((size < 0 || size == room) && room < GPU_LONGEST_NAME) {
		bpf_ringbuf_discard(name, BPF_RB_NO_WAKEUP);
		return false;
	}
	name->pid = frame->call.pid;
	name->length = size > 0 && size < room ? size - 1 : 0;
	name->handle = handle;
	name->module = argument(frame, 2);
	record_submit(name);
	return true;
}

static __always_inline void send_look_up(const struct gpu_frame *frame, __u64 now, bool may_sleep)
{
	struct shared_state *state = shared_state();
	char byte;

	if (!state || frame->call.result || send_name(state, frame, now, USUAL_NAME))
		return;
	/* The name may be on a page that the thread has not touched. */
	read_user(&byte, 1, argument(frame, 3), may_sleep);
	read_user(&byte, 1, argument(frame, 3) + GPU_LONGEST_NAME - 1, may_sleep);
	send_name(state, frame, now, GPU_LONGEST_NAME);
}

/* At a return probe, or with a cookie, at a probe on a return instruction. */
static __always_inline int end_call(struct pt_regs *regs, bool may_sleep)
{
	__u64 address =
		bpf_get_attach_cookie(regs) ? frame_address(regs) : returned_frame_address(regs);
	struct gpu_frame *frame = frame_of(own_id());

	if (!frame || frame->address != address)
		return 0;

	__u64 now = bpf_ktime_get_boot_ns();
	union gpu_site site = frame->site;

	frame->address = 0;
	if (site.untimed)
		return 0;
	frame->call.result = call_result(regs);
	if (site.is_look_up) {
		send_look_up(frame, now, may_sleep);
		return 0;
	}
	if (site.output_argument && read_output(frame, argument(frame, site.output_argument)) &&
	    site.pitch_argument)
		read_output(frame, argument(frame, site.pitch_argument));
	send_call(frame, GPU_CALLS_RETURNED, now);
	return 0;
}

SEC("uprobe.s")
int on_entry(struct pt_regs *regs)
{
	return begin_call(regs, true);
}

SEC("uprobe.s")
int on_end(struct pt_regs *regs)
{
	return end_call(regs, true);
}

SEC("uprobe")
int on_entry_awake(struct pt_regs *regs)
{
	return begin_call(regs, false);
}

SEC("uprobe")
int on_end_awake(struct pt_regs *regs)
{
	return end_call(regs, false);
}

static __always_inline int forget_thread(__u32 id)
{
	struct gpu_frame *frame = frame_of(id);

	if (!frame)
		return 0;
	abandon(frame, bpf_ktime_get_boot_ns());
	bpf_map_delete_elem(&frames, &id);
	return 0;
}

SEC("raw_tp/sched_process_exit")
int on_thread_exit(void *context)
{
	return forget_thread(own_id());
}

SEC("raw_tp/sched_process_exec")
int BPF_PROG(on_exec, void *task, int old_id)
{
	next_generation();
	return forget_thread(old_id);
}
