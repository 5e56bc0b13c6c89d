/* What BPF programs send to the stack worker. None of it goes into a capture as it is. */
#pragma once

#include "bpf/record.h"
#include "bpf/stacks_x86_64.h"

#define STACK_MAX_KERNEL_FRAMES 64
#define STACK_MAX_BYTES (256 * 1024)
#define STACK_MAX_FACTS 64
#define STACK_MAX_RETURNS 16

/* Why a thread's registers say nothing. */
enum user_state {
	USER_PRESENT,
	USER_NONE, /* it never leaves the kernel, as io_uring's workers */
	USER_EXITING,
	USER_IN_EXEC,
	USER_32_BIT,
	USER_UNREADABLE,
};

/* A return address that a uretprobe has replaced. */
struct hidden_return {
	__u64 slot, address;
};

/* A piece of a thread's memory. Pages that were not resident are zeros. */
struct stack_piece {
	__u64 address, size;
};

/* The bytes of the pieces follow it, one after the other. */
struct taken_stack {
	struct record_header header; /* that of the record that is to be written */
	__u32 pid;
	__u8 user_state; /* enum user_state */
	__u8 kernel_count, return_count, facts_size;
	__u64 facts[STACK_MAX_FACTS / 8]; /* the taker's own, which end that record */
	__u32 known;                      /* one bit for each of `registers` */
	__u32 unused;
	__u64 registers[REGISTER_COUNT];
	__u64 kernel[STACK_MAX_KERNEL_FRAMES]; /* innermost first */
	__u64 trampoline;                      /* what stands in place of a hidden return */
	struct hidden_return returns[STACK_MAX_RETURNS];
	/* From the stack pointer up. In a handler on its own stack, also the interrupted one. */
	struct stack_piece pieces[2];
};

/*
 * A record with this source is an interpreter's view of the thread. It is sent just before the
 * stack that has the same tid and time.
 */
#define STACK_SCRIPT_SOURCE SOURCE_ID_PYTHON
