/*
 * What the agent sends about work on a GPU. Each follows a record_header whose `tid` is the
 * process. Times are ebprof's, but for those called CUPTI's: any rate and origin, which may jump.
 */
#pragma once

#include "bpf/record.h"

enum cupti_record_kind {
	CUPTI_RECORD_STARTED = 1,
	CUPTI_RECORD_DEVICE = 2,
	CUPTI_RECORD_CLOCK = 3,
	CUPTI_RECORD_NAME = 4,
	CUPTI_RECORD_CALL = 5,
	CUPTI_RECORD_WORK = 6,
};

struct cupti_started {
	__u64 began;   /* before every other record of this program */
	__u64 ready;   /* work that was launched earlier may be missing */
	__u32 version; /* 1206 is 12.6 */
	__u32 unused;
};

/* A number that could not be read is 0. */
struct cupti_device {
	__u64 time;
	__u32 ordinal;
	__u32 has_context; /* a primary one, by the time that tracing was ready */
	__u64 memory_bytes;
	__u32 sm_count, compute_major, compute_minor, clock_khz;
	__u32 memory_clock_khz, memory_bus_bits;
	__u8 uuid[16];
	char address[16];
	char name[96];
};

struct cupti_clock {
	__u64 ours, cuptis;
	__u64 spread; /* how long the reading took */
};

/* The text follows, with a NUL. The id is a hash of it. */
struct cupti_name {
	__u64 id;
};

struct cupti_call {
	__u64 start, end;
	__u64 name;
	__u32 correlation;
	__u32 inner_tid;
	__s32 result;
	__u32 unused;
};

enum cupti_work_type {
	CUPTI_WORK_KERNEL = 1,
	CUPTI_WORK_COPY = 2,
	CUPTI_WORK_PEER_COPY = 3,
	CUPTI_WORK_MEMSET = 4,
};

struct cupti_work {
	__u64 start, end; /* CUPTI's */
	__u64 launched;   /* when its call began, or 0 */
	__u32 type, correlation;
	__u32 device, context, stream, graph;
	union {
		struct {
			__u64 name;
			__u32 grid[3], block[3];
			__u32 static_shared, dynamic_shared, registers;
		} kernel;
		struct {
			__u64 bytes;
			__u32 direction, from_kind, to_kind; /* CUPTI's numbers */
			__u32 from_device, to_device;        /* of a peer copy */
		} memory;
	};
};

/* The items follow. */
struct cupti_batch {
	__u64 delivered;
	__u16 count, item_size;
	__u32 forced; /* CUPTI was made to give up work that had not ended */
};
