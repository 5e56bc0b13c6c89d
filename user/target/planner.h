/*
 * Chooses where to probe a function, by reading its code. The kernel emulates a few instructions
 * and single-steps the rest at many times the cost, so a probe moves to an emulated instruction
 * wherever the result is the same. No site is one that a kernel would refuse or get wrong.
 * Addresses are the file's own: elf_file_offset_of gives the offset to attach at.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"
#include "target/elf_file.h"
#include "target/symbols.h"

struct planner;

/* Both arguments must outlive the result. */
struct planner *planner_new(const struct elf_file *file, struct symbols *symbols);
void planner_free(struct planner *planner);

/* What must still be as the caller left it when the probe fires. */
enum entry_needs {
	KEEP_NOTHING = 0,
	KEEP_ARGUMENTS = 1,     /* the six integer argument registers */
	KEEP_STACK_POINTER = 2, /* which a return probe needs */
};

struct entry_site {
	uint64_t address;
	uint32_t stack_offset; /* the return address is at the stack pointer plus this */
	bool emulated;
	bool repeats; /* the function jumps back to its start, so one call may fire it again */
};

/* Returns NULL, or why the function cannot be probed, as a clause such as "its size is unknown". */
const char *planner_entry(struct planner *planner, uint64_t function, enum entry_needs needs,
			  struct entry_site *site);

typedef VEC(uint64_t) address_list;

/* Appends every function that an IFUNC's resolver can choose. False if they cannot be told. */
bool planner_implementations(struct planner *planner, uint64_t resolver, address_list *functions);

/* A probe that fires when a call has nothing left to do but return, or to jump out of the file. */
struct exit_site {
	uint64_t address;
	uint32_t stack_offset;   /* the return address is at the stack pointer plus this, */
	bool from_frame_pointer; /* or at the frame pointer plus this */
	bool emulated;
	bool tail_call; /* the work goes on in a function that is not followed */
	/* At a conditional branch, only one way leads out. Anywhere else both are set. */
	bool if_taken, if_not_taken;
	uint8_t condition;
};

/* Whether the function is fit for a return probe, which replaces its return address. */
enum return_safety {
	RETURN_NEVER,
	RETURN_IF_PLAIN_PROCESS, /* one that cannot unwind or switch a stack at all */
	RETURN_CLOSED,           /* nothing that it calls can */
};

/* The two ways to time a function. */
struct function_plan {
	const char *no_exits; /* NULL, or why its exits cannot be probed */
	struct entry_site entry;
	VEC(struct exit_site) exits;
	bool follows_tail_call; /* some exits are in functions that it jumps to */
	bool probes_call;       /* some site is a call instruction */

	enum return_safety safety;
	const char *no_return_probe; /* why not, with RETURN_NEVER */
	struct entry_site return_entry;
};

/* Returns NULL, or why it cannot be timed at all. The caller frees `plan->exits` either way. */
const char *planner_function(struct planner *planner, uint64_t function,
			     struct function_plan *plan);

/* For probes that read a call's arguments and its result, which is whole only at a `ret`. */
struct call_plan {
	struct entry_site entry;   /* the stack pointer is the caller's there */
	bool probes_call;          /* that site is a call instruction */
	bool fit_for_return_probe; /* as far as its own code shows */
	bool only_forwards;        /* it always leaves by a jump through a pointer */
	address_list returns;      /* empty if it may leave in any other way */
};

/* Returns NULL, or why it cannot be probed. The caller frees `plan->returns` either way. */
const char *planner_call(struct planner *planner, uint64_t function, struct call_plan *plan);

bool planner_is_go(const struct planner *planner);
/* Whether the file has code that moves to another stack. True if it is too large to look. */
bool planner_may_switch_stacks(struct planner *planner);
