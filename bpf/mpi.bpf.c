/* Times MPI's collectives from probes on their entries and exits. One hides any that it calls. */
#include "bpf/mpi.h"
#include "bpf/common.bpf.h"
#include "bpf/funcs_x86_64.bpf.h"
#include "bpf/mpi_x86_64.bpf.h"

#define MPICH_WORLD 0x44000000
#define MPICH_PREDEFINED_TYPE 0x4c /* in the highest byte */

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MPI_MOST_FUNCTIONS);
	__type(key, __u32);
	__type(value, struct mpi_function);
} functions SEC(".maps");

/* By thread, for those that are in a call. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MPI_MOST_THREADS);
	__type(key, __u32);
	__type(value, struct mpi_frame);
} frames SEC(".maps");

bool saw_a_call;

static __always_inline void send(const struct shared_state *state, struct mpi_call *call,
				 enum mpi_kind kind)
{
	call->header.kind = kind;
	if (!record_output(state, call, sizeof(*call)))
		count_lost(SOURCE_ID_MPI, 1);
}

static __always_inline void read_communicator(struct pt_regs *regs,
					      const struct mpi_function *function,
					      struct mpi_frame *frame)
{
	__u64 handle = 0, world = 0;

	if (!read_argument(regs, frame->address, function->communicator, &handle))
		return;
	/* The upper half of a 32-bit argument may hold anything. */
	if (function->handles != MPI_HANDLES_OPEN_MPI)
		handle = (__u32)handle;
	if (function->handles == MPI_HANDLES_MPICH)
		world = MPICH_WORLD;
	else if (function->world_slot)
		world = read_word(probe_address(regs) + function->world_slot);
	frame->call.communicator = handle;
	frame->call.flags |= MPI_CALL_HAS_COMMUNICATOR;
	if (world && handle == world)
		frame->call.flags |= MPI_CALL_IN_WORLD;
}

static __always_inline void read_bytes(struct pt_regs *regs, const struct mpi_function *function,
				       struct mpi_frame *frame)
{
	__u64 count = 0, type = 0, size = 0;

	if (!function->count || !read_argument(regs, frame->address, function->count, &count) ||
	    !read_argument(regs, frame->address, function->count + 1, &type))
		return;
	if (!function->has_wide_count)
		count = (__s64)(__s32)count;
	if (function->handles == MPI_HANDLES_MPICH && (__u32)type >> 24 == MPICH_PREDEFINED_TYPE)
		size = type >> 8 & 0xff;
	else if (function->type_size_offset)
		size = read_word(type + function->type_size_offset);
	if (!size || (__s64)count < 0)
		return;
	frame->call.bytes = count * size;
	frame->call.flags |= MPI_CALL_HAS_BYTES;
}

SEC("uprobe")
int on_entry(struct pt_regs *regs)
{
	union funcs_site site = { bpf_get_attach_cookie(regs) };
	struct task_struct *task = bpf_get_current_task_btf();
	const struct shared_state *state = armed_state();
	__u32 number = site.function;
	const struct mpi_function *function = bpf_map_lookup_elem(&functions, &number);

	if (!state || !function || !is_target(state, task))
		return 0;

	__u32 tid = task_tid(state, task);
	struct mpi_frame *outer = bpf_map_lookup_elem(&frames, &tid);
	struct mpi_frame frame = { frame_address(regs, site) };

	if (outer && outer->address > frame.address &&
	    read_word(outer->address) == outer->return_address)
		return 0;
	/* An error handler has thrown, or jumped out of it. */
	if (outer)
		send(state, &outer->call, MPI_CALL_END_UNSEEN);
	frame.return_address = read_word(frame.address);
	frame.call.pid = task_pid(state, task);
	frame.call.collective = function->collective;
	read_communicator(regs, function, &frame);
	read_bytes(regs, function, &frame);
	fill_header(&frame.call.header, SOURCE_ID_MPI, MPI_CALL_OPEN, tid, bpf_ktime_get_boot_ns());
	if (bpf_map_update_elem(&frames, &tid, &frame, BPF_ANY))
		count_lost(SOURCE_ID_MPI, 1);
	/* Written once, since every CPU shares its cache line. */
	if (!saw_a_call)
		saw_a_call = true;
	return 0;
}

SEC("uprobe")
int on_exit(struct pt_regs *regs)
{
	__u64 now = bpf_ktime_get_boot_ns();
	union funcs_site site = { bpf_get_attach_cookie(regs) };
	const struct shared_state *state = armed_state();
	__u32 way =
		branch_taken(regs, site.condition) ? site.exit_if_taken : site.exit_if_not_taken;

	if (!state || !way)
		return 0;

	__u32 tid = task_tid(state, bpf_get_current_task_btf());
	struct mpi_frame *frame = bpf_map_lookup_elem(&frames, &tid);

	if (!frame || frame->address != frame_address(regs, site))
		return 0;

	struct mpi_call call = frame->call;

	call.duration = now - call.header.time;
	bpf_map_delete_elem(&frames, &tid);
	send(state, &call, way == FUNCS_RETURNED ? MPI_CALL_RETURNED : MPI_CALL_END_UNSEEN);
	return 0;
}
