/* The kernel's types that say why a thread is off its CPU. */
#pragma once

#include "vmlinux/kernel.h"

#define MAX_RT_PRIO 100

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct cfs_rq___limited {
	int throttle_count;
	__u64 throttled_clock_pelt_time;
};

struct task_struct___limited {
	bool throttled; /* from Linux 6.18 */
};

struct task_struct___joinable {
	int *clear_child_tid;
};

#pragma clang attribute pop
