/* A thread's registers in user space, and where its stack ends. */
#pragma once

#include "bpf/common.bpf.h"
#include "bpf/returns_x86_64.bpf.h"
#include "bpf/stacks.h"
#include "vmlinux/stacks.h"

#define USER_CODE_SEGMENT_32 0x23
#define LONGEST_INSTRUCTION 15
#define TRAMPOLINE_BYTES 32
#define TRAMPOLINE_PUSHES 24

/* A signal's frame lies this far below the saved vector registers, which are aligned to 64. */
#define SIGNAL_FRAME_BYTES 456
#define SIGNAL_FRAME_OWN_STACK 24
#define SIGNAL_FRAME_SP 168
#define SIGNAL_FRAME_PLACES 192

static __always_inline enum user_state read_registers(struct task_struct *task,
						      struct taken_stack *taken)
{
	struct pt_regs saved;

	if (bpf_probe_read_kernel(&saved, sizeof(saved), (void *)bpf_task_pt_regs(task)))
		return USER_UNREADABLE;

	const __u64 registers[] = REGISTERS_OF(&saved);

#pragma unroll
	for (int i = 0; i < REGISTER_COUNT; i++)
		taken->registers[i] = registers[i];
	taken->known = ALL_REGISTERS;
	if (!saved.rip && !saved.rsp)
		return USER_NONE;
	return (__u16)saved.cs == USER_CODE_SEGMENT_32 ? USER_32_BIT : USER_PRESENT;
}

/* A thread in the kernel's page for uprobes is shown at the place that it stands in for. */
static __always_inline void leave_probe_page(struct uprobe_task___stacks *probes,
					     struct taken_stack *taken)
{
	__u64 *ip = &taken->registers[REGISTER_IP], *sp = &taken->registers[REGISTER_SP];
	__u64 stepped = *ip - BPF_CORE_READ(probes, xol_vaddr);
	__u64 returned = taken->returns[0].slot + sizeof(__u64);

	if (BPF_CORE_READ(probes, active_uprobe) && stepped <= LONGEST_INSTRUCTION) {
		*ip = BPF_CORE_READ(probes, vaddr) + stepped;
	} else if (taken->return_count && *ip - taken->trampoline < TRAMPOLINE_BYTES &&
		   returned - *sp <= TRAMPOLINE_PUSHES) {
		*ip = taken->returns[0].address;
		*sp = returned;
	}
}

/* The C library puts a thread's control block at the top of its stack. */
static __always_inline __u64 thread_stack_top(struct task_struct *task)
{
	return BPF_CORE_READ(task, thread.fsbase);
}

/* The stack pointer that the first signal on an alternate stack found, or 0. */
static __always_inline __u64 interrupted_stack_pointer(__u64 bottom, __u64 top)
{
	__u64 frame = (top & -64) - SIGNAL_FRAME_BYTES;

	for (int i = 0; i < SIGNAL_FRAME_PLACES; i++, frame -= 64)
		if (read_word(frame + SIGNAL_FRAME_OWN_STACK) == bottom)
			return read_word(frame + SIGNAL_FRAME_SP);
	return 0;
}
