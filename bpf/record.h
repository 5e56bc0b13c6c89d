/*
 * What every record starts with, in the ring buffers and in the capture file alike. Released
 * numbers and layouts never change: a record may grow at its end, and new kinds may be added.
 */
#pragma once

#include <linux/types.h>

enum source_id {
	SOURCE_ID_RECORDER = 0,
	SOURCE_ID_SCOPES = 1,
	SOURCE_ID_SCHED = 2,
	SOURCE_ID_FUNCS = 3,
	SOURCE_ID_USDT = 4,
	SOURCE_ID_SCOPE_CALLS = 5,
	SOURCE_ID_SOCKETS = 6,
	SOURCE_ID_HOST_NET = 7,
	SOURCE_ID_PCIE = 8,
	SOURCE_ID_IO = 9,
	SOURCE_ID_COUNTERS = 10,
	SOURCE_ID_TRACEPOINTS = 11,
	SOURCE_ID_NET_WAITS = 12,
	SOURCE_ID_UNCORE = 13,
	SOURCE_ID_CUDA = 14,
	SOURCE_ID_HIP = 15,
	SOURCE_ID_NCCL = 16,
	SOURCE_ID_NVTX = 17,
	SOURCE_ID_NVML = 18,
	SOURCE_ID_CUPTI = 19,
	SOURCE_ID_GPU_COUNTERS = 20,
	SOURCE_ID_SAMPLES = 21,
	SOURCE_ID_SLEEPERS = 22,
	SOURCE_ID_PYTHON = 23,
	SOURCE_ID_PYTHON_CALLS = 24,
	SOURCE_ID_TRACEME = 25,
	SOURCE_ID_PYTORCH = 26,
	SOURCE_ID_ONNXRUNTIME = 27,
	SOURCE_ID_USD = 28,
	SOURCE_ID_PLUGINS = 29,
	SOURCE_ID_MPI = 30,
	SOURCE_ID_LIMIT = 64,
};

struct record_header {
	__u8 source; /* enum source_id */
	__u8 kind;   /* the source's own */
	__u16 cpu;
	__u32 tid;  /* in ebprof's pid namespace, like every id in a record */
	__u64 time; /* CLOCK_BOOTTIME nanoseconds */
};

#define TASK_NAME_SIZE 16
