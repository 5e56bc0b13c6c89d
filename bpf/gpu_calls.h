/* What the cuda, hip and nccl sources share between their BPF programs, the collector and captures.
 */
#pragma once

#include "bpf/record.h"

enum gpu_calls_kind {
	GPU_CALLS_FUNCTION = 0,
	GPU_CALLS_KERNEL_NAME = 1,
	/* These three are a struct gpu_call, and say how it ended. */
	GPU_CALLS_RETURNED = 2,
	GPU_CALLS_END_UNSEEN = 3, /* it lasted at least `duration` */
	GPU_CALLS_OPEN = 4,       /* so far; a later record of the same call replaces this one */
	/* A header alone: from then on, a handle may have changed its meaning unseen. */
	GPU_CALLS_HANDLES_LOST = 5,
};

/* Gives a number to a probed function. Its symbol follows. */
struct gpu_function {
	struct record_header header;
	__u16 number;
	__u16 major; /* of the CUDA runtime that has it, or 0 if that is unknown */
	__u32 length;
};

/* From the header's time on, the handle is this kernel's. Its linker name follows, or nothing. */
struct gpu_kernel_name {
	struct record_header header;
	__u32 pid;
	__u32 length;
	__u64 handle;
	__u64 module; /* whose unloading ends that, or 0 */
};

/* The header has the time and the thread of its start. Three lists of 64-bit words follow. */
struct gpu_call {
	struct record_header header;
	__u32 pid;
	__u16 function;
	__u8 changes_handles; /* what a kernel's handle stands for, so it is decoded first */
	__u8 unused;
	__u64 duration;
	__s32 result;
	__u8 arguments; /* the registers, then the words on the stack */
	__u8 fields;    /* the struct that an argument points to, or the sum of a batch's sizes */
	__u8 outputs;   /* what it returned through pointers */
	__u8 unused_too;
};

/* Nothing below is stored in a capture. */

#define GPU_REGISTER_ARGUMENTS 6
#define GPU_MOST_ARGUMENTS 15
#define GPU_MOST_FIELDS 31
#define GPU_MOST_OUTPUTS 2
#define GPU_LONGEST_NAME 4096

/* A probe's cookie. Arguments count from 1, and 0 is none. */
union gpu_site {
	__u64 cookie;
	struct {
		__u64 function : 16;
		__u64 arguments : 4; /* how many to keep */
		__u64 fields : 5;    /* likewise */
		__u64 fields_argument : 3;
		__u64 output_argument : 3;
		__u64 pitch_argument : 3;  /* a second output */
		__u64 kernel_argument : 3; /* which the collector may be able to name */
		__u64 is_batch : 1;   /* arguments 3 and 4 are an array of sizes and its length */
		__u64 is_look_up : 1; /* they are a handle's place, a module and a kernel's name */
		__u64 changes_handles : 1;
		__u64 unregisters : 1; /* a library's kernels are about to go, and nothing is
					  recorded */
		__u64 untimed : 1;     /* nothing will fire at its end */
		__u64 by_return_probe : 1;
	};
};

/* A process's count rises whenever its addresses may come to mean other kernels. */
#define GPU_GENERATIONS 1024
/* Processes whose ids are equal modulo this share the note that they have made a call. */
#define GPU_CALLERS 65536

struct gpu_handle {
	__u32 pid;
	__u32 generation;
	__u64 value;
};

#define GPU_NOTED 32

/* A thread's outermost call. Those that it makes are not recorded. */
struct gpu_frame {
	__u64 address;        /* where its return address is; 0 if no call is open */
	__u64 return_address; /* unless it has a return probe */
	union gpu_site site;
	struct gpu_call call;
	__u64 words[GPU_MOST_ARGUMENTS + GPU_MOST_FIELDS + GPU_MOST_OUTPUTS];
	struct gpu_handle noted[GPU_NOTED]; /* its recent kernels, which need no look-up */
};

/* An address, and the file that is mapped there if the kernel could tell. */
struct gpu_address {
	__u64 address;
	__u64 inode, file_size, offset;
};

struct gpu_first_use {
	__u64 time;
	struct gpu_address handle, caller;
	__u64 outer_caller; /* by the frame pointer, so it may be anything */
	__u64 answered;     /* set by the collector */
};
