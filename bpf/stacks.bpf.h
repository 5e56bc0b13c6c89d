/*
 * Takes the current thread's stack, for the worker of sources/samples/worker.h:
 *
 *   stack_begin > (the taker adds the kernel's frames and its facts) > stack_send
 *
 * It is for programs that cannot be preempted, since it has one draft for each CPU.
 */
#pragma once

#include <linux/errno.h>

#include "bpf/samples.h"
#include "bpf/stacks_x86_64.bpf.h"

#define STACK_PAGE 4096
/* Further below a known top than this, the thread is on some other stack, such as a fiber's. */
#define LARGEST_STACK (64 * 1024 * 1024)
/* With the red zone and in whole pages, it still fits a record of the middle size. */
#define FOREIGN_STACK_BYTES (STACK_MAX_BYTES / 4 - STACK_PAGE - RED_ZONE)

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} stack_ring SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct taken_stack);
} stack_draft SEC(".maps");

static __always_inline struct taken_stack *own_draft(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&stack_draft, &zero);
}

static __always_inline void find_hidden_returns(struct task_struct *task, struct taken_stack *taken)
{
	struct uprobe_task___stacks *probes = (void *)BPF_CORE_READ(task, utask);

	if (!probes)
		return;

	struct return_instance *call = BPF_CORE_READ(probes, return_instances);

	taken->trampoline = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
	for (int i = 0; i < STACK_MAX_RETURNS && call; i++) {
		taken->returns[i].slot = BPF_CORE_READ(call, stack);
		taken->returns[i].address = BPF_CORE_READ(call, orig_ret_vaddr);
		taken->return_count = i + 1;
		call = BPF_CORE_READ(call, next);
	}
	leave_probe_page(probes, taken);
}

/* This and the other steps are global functions, which are verified only once. */
__noinline int stack_read_registers(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct taken_stack *taken = own_draft();

	if (!taken)
		return 0;
	taken->user_state = read_registers(task, taken);
	if (!task->mm)
		taken->user_state = USER_EXITING;
	else if (BPF_CORE_READ_BITFIELD_PROBED((struct task_struct___stacks *)task, in_execve))
		taken->user_state = USER_IN_EXEC;
	find_hidden_returns(task, taken);
	return 0;
}

static __always_inline __u64 first_stack_top(struct task_struct *task)
{
	struct mm_struct___stacks *mm = (void *)task->mm;

	return BPF_CORE_READ(mm, start_stack);
}

static __always_inline struct stack_piece used_stack(struct task_struct *task, __u64 sp)
{
	__u64 to_first = first_stack_top(task) - sp, to_own = thread_stack_top(task) - sp;
	__u64 size = to_first < to_own ? to_first : to_own;

	size = (size > LARGEST_STACK ? FOREIGN_STACK_BYTES : size) + RED_ZONE;
	return (struct stack_piece){ sp - RED_ZONE,
				     size < STACK_MAX_BYTES ? size : STACK_MAX_BYTES };
}

static long note_end(struct task_struct *task, struct vm_area_struct *mapping, void *end)
{
	*(__u64 *)end = mapping->vm_end;
	return 0;
}

/*
 * Ends a piece of used_stack with the stack's mapping, since the next may be a device's. It never
 * waits: if the memory map is locked, it gives false and keeps to the stack pointer's page.
 */
static __always_inline bool keep_to_mapping(struct task_struct *task, struct stack_piece *piece)
{
	__u64 sp = piece->address + RED_ZONE, end = (sp | (STACK_PAGE - 1)) + 1;

	if (!bpf_core_enum_value_exists(enum bpf_func_id___stacks, BPF_FUNC_find_vma___stacks))
		return true;

	long failure = bpf_find_vma(task, sp, note_end, &end, 0);

	if (piece->size > end - piece->address)
		piece->size = end - piece->address;
	return failure != -EBUSY;
}

/*
 * A top that is near is that of this stack, so most samples need no look at the memory map. A main
 * thread's control block is no sign of one: it lies among all other mappings.
 */
static __always_inline void choose_piece(struct task_struct *task, __u64 sp,
					 struct stack_piece *piece)
{
	__u64 top = task->group_leader == task ? first_stack_top(task) : thread_stack_top(task);

	*piece = used_stack(task, sp);
	if (top - sp > STACK_MAX_BYTES)
		keep_to_mapping(task, piece);
}

__noinline int stack_choose_pieces(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_struct___stacks *signals = (void *)task;
	struct taken_stack *taken = own_draft();

	if (!taken || taken->user_state != USER_PRESENT)
		return 0;

	__u64 sp = taken->registers[REGISTER_SP], bottom = BPF_CORE_READ(signals, sas_ss_sp);
	__u64 top = bottom + BPF_CORE_READ(signals, sas_ss_size);
	struct stack_piece *piece = taken->pieces;

	if (sp >= bottom && sp < top && top - sp <= STACK_MAX_BYTES / 2) {
		*piece++ = (struct stack_piece){ sp - RED_ZONE, top - sp + RED_ZONE };
		sp = interrupted_stack_pointer(bottom, top);
	}
	if (sp)
		choose_piece(task, sp, piece);
	return 0;
}

/* NULL only in theory. The kernel's frames and the facts are empty. */
static __always_inline struct taken_stack *stack_begin(const struct shared_state *state,
						       enum source_id source, __u8 kind, __u64 time)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct taken_stack *taken = own_draft();

	if (!taken)
		return NULL;
	fill_header(&taken->header, source, kind, task_tid(state, task), time);
	taken->pid = task_pid(state, task);
	taken->kernel_count = taken->return_count = taken->facts_size = 0;
	taken->trampoline = 0;
	taken->pieces[0] = taken->pieces[1] = (struct stack_piece){ 0 };
	stack_read_registers();
	stack_choose_pieces();
	return taken;
}

static __always_inline void stack_add_kernel(void *context, struct taken_stack *taken)
{
	long size = bpf_get_stack(context, taken->kernel, sizeof(taken->kernel), 0);

	taken->kernel_count = size > 0 ? size / sizeof(__u64) : 0;
}

static __always_inline __u64 round_to_pages(struct stack_piece *piece)
{
	__u64 skipped = piece->address % STACK_PAGE;

	piece->address -= skipped;
	piece->size = (piece->size + skipped + STACK_PAGE - 1) & -STACK_PAGE;
	return piece->size;
}

/* A page at a time, because a large frame has pages that were never touched. */
static __always_inline bool send_pages(const struct taken_stack *taken, const __u32 room)
{
	const struct stack_piece *first = &taken->pieces[0], *second = &taken->pieces[1];
	char *record = bpf_ringbuf_reserve(&stack_ring, sizeof(*taken) + room, 0);

	if (!record)
		return false;
	bpf_probe_read_kernel(record, sizeof(*taken), taken);
#pragma nounroll
	for (__u64 at = 0; at < room && at < first->size + second->size; at += STACK_PAGE) {
		/* Without a branch, which would multiply the verifier's work. */
		__u64 in_first = (__s64)(at - first->size) >> 63;

		barrier_var(in_first);

		__u64 base =
			(first->address & in_first) | ((second->address - first->size) & ~in_first);

		bpf_probe_read_user(record + sizeof(*taken) + at, STACK_PAGE, (void *)(base + at));
	}
	record_submit(record);
	return true;
}

/* Sends the draft. On 0 the ring is full, and the caller counts the loss. */
__noinline int stack_send(void)
{
	struct taken_stack *taken = own_draft();

	if (!taken)
		return 0;

	/* The worker cuts the pieces to what the record holds. A reservation's size is constant. */
	__u64 size = round_to_pages(&taken->pieces[0]) + round_to_pages(&taken->pieces[1]);

	if (size <= STACK_MAX_BYTES / 16)
		return send_pages(taken, STACK_MAX_BYTES / 16);
	if (size <= STACK_MAX_BYTES / 4)
		return send_pages(taken, STACK_MAX_BYTES / 4);
	return send_pages(taken, STACK_MAX_BYTES);
}

/* See STACK_SCRIPT_SOURCE. The record starts with a header. */
static __always_inline bool stack_send_script(void *record, __u64 size)
{
	return bpf_ringbuf_output(&stack_ring, record, size, BPF_RB_NO_WAKEUP) == 0;
}

/* For a SEC("perf_event") program, which must then return 0. */
static __always_inline void send_sample(void *context, const struct shared_state *state, __u64 time)
{
	struct taken_stack *taken = stack_begin(state, SOURCE_ID_SAMPLES, SAMPLES_ON_CPU, time);

	if (taken)
		stack_add_kernel(context, taken);
	if (!taken || !stack_send())
		count_lost(SOURCE_ID_SAMPLES, 1);
}
