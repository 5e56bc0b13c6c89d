/* What the user asked to record. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"
#include "symbols/symbolizer.h"
#include "target/process.h"

struct record_options {
	/* The target: exactly one of these. */
	pid_list pids;
	const char *cgroup;
	const char *container, *pod;
	bool all;
	bool gpu_processes;
	char **command;

	uint64_t start_at; /* on ebprof's clock; 0: as soon as it can */
	/*
	 * A socket, or 0. Once it is prepared, the recorder writes a byte to it, and then reads a
	 * uint64_t to take as `start_at`. It writes the window's start and its end the same way, as
	 * each comes. If the other end closes first, the recording ends as if by Ctrl-C.
	 */
	int cue_fd;
	uint64_t duration_ns; /* 0: until a signal or the target's end */
	uint64_t buffer_size; /* of all rings together; 0: the default */
	uint64_t max_size;
	uint32_t ring_count; /* 0: by the number of CPUs */
	bool read_only; /* no ptrace, no agent, and nothing written to a target; --all implies it */
	bool dry_run;
	bool quiet; /* a dry run that lists nothing */
	bool verbose;
	const char *step;
	string_list labels;
	string_list sources;

	string_list funcs;       /* --func */
	string_list usdts;       /* --usdt */
	string_list scope_calls; /* --scope */
	string_list tracepoints; /* --tracepoint */

	string_list events, raw_events;
	uint64_t counter_interval_ns; /* 0: the default */

	uint32_t sample_rate; /* a second; 0: the default */
	struct symbol_options symbols;
	bool python_calls;
	bool input_shapes;

	bool gpu;
	const char *cupti;
	string_list gpu_counters;

	string_list plugins;
};
