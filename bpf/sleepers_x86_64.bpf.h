/* The system call that a sleeping thread is in, on x86-64. */
#pragma once

#include "bpf/sleepers_sighting.h"
#include "bpf/waits_x86_64.bpf.h"

static __always_inline void read_call(struct task_struct *task, struct sighting *seen)
{
	const struct pt_regs *registers = saved_registers(task);

	if (!is_in_call(registers))
		seen->call = SIGHTED_IN_FAULT;
	else if (registers->rax != (__u64)-ENOSYS || waiting(task)->thread_info.status & TS_COMPAT)
		seen->call = SIGHTED_ELSEWHERE;
	else
		seen->call = (__u32)registers->orig_rax;
	seen->arguments[0] = registers->rdi;
	seen->arguments[1] = registers->rsi;
	seen->arguments[2] = registers->rdx;
	seen->arguments[3] = registers->r10;
}
