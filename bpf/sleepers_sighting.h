/* What the iterator of bpf/sleepers.bpf.c tells ebprof of a thread. It is not kept in captures. */
#pragma once

#include "bpf/stacks.h"

#define SIGHTED_IN_FAULT (-1)
#define SIGHTED_ELSEWHERE (-2) /* on its way out of a call, or in a 32-bit one */

struct sighting {
	__u64 task, switches; /* for the check that it has not run since */
	__u64 since;          /* as in struct sleeper_facts */
	__u64 thread_pointer;
	__s64 call; /* its number, or one of the two above */
	__u64 arguments[4];
	__u32 inner_tid;
	char state;
	__u8 on_cpu, memory_locked, frozen;
	struct taken_stack taken; /* only the pid and the tid, if it is on a CPU */
};
