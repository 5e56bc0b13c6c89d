/* The kernel's types that say where a thread's stack is, and what uprobes have done to it. */
#pragma once

#include "vmlinux/files.h"

enum bpf_func_id___stacks {
	BPF_FUNC_find_vma___stacks
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct return_instance {
	unsigned long stack, orig_ret_vaddr;
	struct return_instance *next;
};

struct uprobe_task___stacks {
	unsigned long vaddr, xol_vaddr;
	void *active_uprobe;
	struct return_instance *return_instances;
};

struct mm_struct___stacks {
	unsigned long start_stack;
};

struct task_struct___stacks {
	unsigned int in_execve : 1;
	unsigned long sas_ss_sp, sas_ss_size;
};

#pragma clang attribute pop
