/* The state that all BPF programs share with the collector, which maps it into its own memory. */
#pragma once

#include "bpf/record.h"

#define PID_LIMIT (4 * 1024 * 1024)

struct shared_state {
	__u32 armed;         /* the one flag that starts and stops every source */
	__u32 all;           /* --all: every user process but ebprof is a target */
	__u32 own_pid;       /* ebprof's */
	__u32 pid_level;     /* of ebprof's pid namespace; 0 for the host's */
	__u64 pid_namespace; /* its address in the kernel */
	__u32 cpus_per_ring;
	__u32 reader_pid;              /* of ebprof's other process, such as top's view; or 0 */
	__u64 targets[PID_LIMIT / 64]; /* one bit for each process id */
};

/* The per-CPU entries of the `losses` map. */
struct loss_counts {
	__u64 by_source[SOURCE_ID_LIMIT];
};
