/* Reads a call's arguments at a probe near its entry. */
#pragma once

#include "bpf/returns_x86_64.bpf.h"

#define REGISTER_ARGUMENTS 6

/* `place` counts from 1, and `frame` is where the return address is. False if it is unreadable. */
static __always_inline bool read_argument(struct pt_regs *regs, __u64 frame, __u64 place,
					  __u64 *value)
{
	__u64 registers[] = { regs->rdi, regs->rsi, regs->rdx, regs->rcx, regs->r8, regs->r9 };
	__u64 index = place - 1;

	barrier_var(index);
	if (index < REGISTER_ARGUMENTS) {
		*value = registers[index];
		return true;
	}
	return bpf_probe_read_user(value, sizeof(*value),
				   (void *)frame + (place - REGISTER_ARGUMENTS) * sizeof(__u64)) ==
	       0;
}

static __always_inline __u64 probe_address(struct pt_regs *regs)
{
	return regs->rip;
}
