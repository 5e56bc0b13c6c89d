/* Reads the registers and the stack at a function's probe site. */
#pragma once

#include "bpf/common.bpf.h"
#include "bpf/funcs.h"
#include "bpf/returns_x86_64.bpf.h"

#define GLIBC_POINTER_GUARD 0x30
#define GLIBC_JUMP_BUFFER_STACK 48

static __always_inline __u64 frame_address(struct pt_regs *regs, union funcs_site site)
{
	__u64 stack = regs->rsp, frame = regs->rbp;

	/* The verifier wants each register loaded from a constant offset. */
	asm volatile("" : "+r"(stack), "+r"(frame));
	return (site.from_frame_pointer ? frame : stack) + site.stack_offset;
}

/* Conditions come in pairs, of which the odd one is the opposite. */
static __always_inline bool branch_taken(struct pt_regs *regs, __u32 condition)
{
	__u64 flags = regs->eflags;
	__u32 carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1;
	__u32 sign = flags >> 7 & 1, overflow = flags >> 11 & 1, less = sign ^ overflow;
	__u32 holds = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 |
		      parity << 5 | less << 6 | (less | zero) << 7;

	return (holds >> condition / 2 ^ condition) & 1;
}

static __always_inline __u64 thread_pointer(void)
{
	return bpf_get_current_task_btf()->thread.fsbase;
}

/* The top of the goroutine's stack, or 0 if that is no goroutine or the address is not on it. */
static __always_inline __u64 go_stack_top(__u64 goroutine, __u64 address)
{
	struct {
		__u64 low, high;
	} stack = { 0 };

	bpf_probe_read_user(&stack, sizeof(stack), (void *)goroutine);
	return stack.low <= address && address < stack.high ? stack.high : 0;
}

/*
 * Returns the running goroutine, and restates *address from the top of its stack, which holds when
 * the stack moves. Returns 0 in C code. Go's assembly may use r14, so the thread has a copy.
 */
static __always_inline __u64 find_goroutine(struct pt_regs *regs, __u64 *address)
{
	__u64 goroutine = regs->r14, top = go_stack_top(goroutine, *address);

	if (!top) {
		goroutine = read_word(thread_pointer() - sizeof(__u64));
		top = go_stack_top(goroutine, *address);
	}
	if (!top)
		return 0;
	*address = top - *address;
	return goroutine;
}

/* The stack pointer that glibc's longjmp is about to restore. With another C library, noise. */
static __always_inline __u64 longjmp_destination(struct pt_regs *regs)
{
	__u64 scrambled = read_word(regs->rdi + GLIBC_JUMP_BUFFER_STACK);

	return (scrambled >> 17 | scrambled << 47) ^
	       read_word(thread_pointer() + GLIBC_POINTER_GUARD);
}
