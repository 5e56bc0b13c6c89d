/* Return addresses on a probed thread's stack. */
#pragma once

#include "bpf/common.bpf.h"

/* 0 if it cannot be read. */
static __always_inline __u64 read_word(__u64 address)
{
	__u64 word = 0;

	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

static __always_inline __u64 returned_frame_address(struct pt_regs *regs)
{
	return regs->rsp - sizeof(__u64);
}

/* What a return probe puts in place of a return address. */
static __always_inline bool is_trampoline(__u64 address)
{
	struct mm_struct *mm = bpf_get_current_task_btf()->mm;

	return address && address == BPF_CORE_READ(mm, uprobes_state.xol_area, vaddr);
}
