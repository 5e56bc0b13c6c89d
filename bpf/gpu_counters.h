/* What the agent sends for --gpu-counters. Each follows a record_header whose tid is the pid. */
#pragma once

#include <linux/types.h>

#define GPU_COUNTERS_MAX 32
#define GPU_COUNTER_NAME_SIZE 112

enum gpu_counters_kind {
	GPU_COUNTERS_METRIC = 0,
	GPU_COUNTERS_BATCH = 1,
	GPU_COUNTERS_HELD = 2, /* a gpu_address alone: someone else has that GPU's counters */
};

struct gpu_address {
	char text[16]; /* as "0000:3b:00.0", padded with zeros */
};

struct gpu_counters_metric {
	struct gpu_address gpu;
	__u64 index; /* its place in the options, so the same for every process */
	char label[GPU_COUNTER_NAME_SIZE]; /* ours for a short name; else the same as `name` */
	char name[GPU_COUNTER_NAME_SIZE];  /* NVIDIA's */
	char unit[64];                     /* NVIDIA's; empty if it gives none */
};

/* One moment on both clocks. The target can give CUPTI any clock, such as the CPU's ticks. */
struct gpu_counters_moment {
	__u64 cupti, ours;
};

enum gpu_counters_flag {
	GPU_COUNTERS_FIRST = 1, /* its first sample is the first since sampling started */
	GPU_COUNTERS_CUT = 2,   /* the samples after its last, up to `read`, were lost */
};

/* A gpu_counters_sample follows for each sample, with a value for each bit of `metrics`. */
struct gpu_counters_batch {
	struct gpu_address gpu;
	struct gpu_counters_moment earlier, read;
	__u64 interval_ns; /* as asked for */
	__u32 metrics;
	__u32 flags;
};

struct gpu_counters_sample {
	__u64 start, end; /* on CUPTI's clock */
	double values[];
};
