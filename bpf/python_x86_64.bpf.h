/* What the Python programs ask of a thread on x86-64. */
#pragma once

#include <asm/unistd_64.h>

#include "bpf/common.bpf.h"

/* Where glibc keeps a thread's id, from its thread pointer. */
#define PTHREAD_TID 720

/* What pthread_self returns, in glibc and in musl. */
static __always_inline __u64 thread_pointer_of(struct task_struct *task)
{
	return task->thread.fsbase;
}

static __always_inline __u64 user_ip_of(struct task_struct *task)
{
	return ((const struct pt_regs *)bpf_task_pt_regs(task))->rip;
}

/* 0 unless the thread is in that system call. */
static __always_inline __u64 futex_address_of(struct task_struct *task)
{
	const struct pt_regs *registers = (void *)bpf_task_pt_regs(task);

	return registers->orig_rax == __NR_futex ? registers->rdi : 0;
}
