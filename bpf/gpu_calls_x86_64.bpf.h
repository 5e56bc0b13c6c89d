/* Reads the registers and the stack at the entry and the end of a call. */
#pragma once

#include "bpf/gpu_calls.h"
#include "bpf/returns_x86_64.bpf.h"

/* Where the return address is, at an entry or at a return instruction. */
static __always_inline __u64 frame_address(struct pt_regs *regs)
{
	return regs->rsp;
}

static __always_inline __s32 call_result(struct pt_regs *regs)
{
	return regs->rax;
}

static __always_inline void copy_register_arguments(struct pt_regs *regs, __u64 *words)
{
	words[0] = regs->rdi;
	words[1] = regs->rsi;
	words[2] = regs->rdx;
	words[3] = regs->rcx;
	words[4] = regs->r8;
	words[5] = regs->r9;
}

static __always_inline __u64 stack_arguments(struct pt_regs *regs)
{
	return regs->rsp + sizeof(__u64);
}

/* Where the caller's own return address is, if it keeps a frame pointer. */
static __always_inline __u64 callers_frame_address(struct pt_regs *regs)
{
	return regs->rbp + sizeof(__u64);
}
