/* The kernel's types that say whether a thread's stack can be read from outside. */
#pragma once

#include "vmlinux/waiting.h"

#define AF_UNIX 1

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct task_struct___sleeper {
	int on_cpu;
	unsigned int frozen : 1;
};

struct mm_struct___sleeper {
	struct {
		struct {
			long counter;
		} count;
	} mmap_lock;
};

struct sock___sleeper {
	struct pid *sk_peer_pid;
};

#pragma clang attribute pop
