/* The programs that a target's context switch is handed on to: see bpf/sched_switch.bpf.h. */
#pragma once

#include "bpf/common.bpf.h"
#include "bpf/sched.h"

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, LISTENER_COUNT);
	__type(key, __u32);
	__type(value, __u32);
} listener SEC(".maps");
