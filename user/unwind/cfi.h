/* Runs a function's call frame instructions, to find how a frame is left at one address. */
#pragma once

#include "bpf/stacks_x86_64.h"
#include "unwind/cursor.h"

/* The frame's address is the caller's stack pointer. */
enum recovery_kind {
	RECOVER_BY_CONVENTION, /* nothing is said, or that it is unchanged */
	RECOVER_NOTHING,
	RECOVER_AT_OFFSET, /* `number` from the frame's address */
	RECOVER_AS_OFFSET,
	RECOVER_FROM_REGISTER, /* `detail`, plus `number` */
	RECOVER_AT_EXPRESSION, /* `detail` bytes, which start at `number` */
	RECOVER_AS_EXPRESSION,
};

struct recovery {
	uint8_t kind; /* enum recovery_kind */
	uint8_t detail;
	int32_t number;
};

#define FRAME_ADDRESS REGISTER_COUNT

struct frame_rules {
	struct recovery of[REGISTER_COUNT + 1]; /* by register, then FRAME_ADDRESS */
	bool is_signal;                         /* the kernel built it, for a handler */
	uint8_t expressions[95];
};

/* Both sets of instructions lie in one buffer, of less than 2 GB. */
struct cfi_program {
	struct cursor common, own;
	uint64_t start; /* of the function */
	uint64_t code_scale, data_scale;
	bool is_signal;
};

/* False if the instructions are malformed, or need more room than any compiler's do. */
bool cfi_run(const struct cfi_program *program, uint64_t address, struct frame_rules *rules);
