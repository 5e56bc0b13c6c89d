/* The processes whose Python layouts have been checked. ebprof replaces the map with its own. */
#pragma once

#include "bpf/common.bpf.h"
#include "bpf/python.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct python_process);
} python_processes SEC(".maps");

static __always_inline struct python_process *python_process_of(const struct shared_state *state,
								struct task_struct *task)
{
	__u32 pid = task_pid(state, task);

	return bpf_map_lookup_elem(&python_processes, &pid);
}
