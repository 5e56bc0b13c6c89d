/* One step from a frame to its caller, by the call frame information that libdw finds. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

#include "bpf/stacks_x86_64.h"

struct frame_state {
	uint64_t values[REGISTER_COUNT];
	uint32_t known; /* one bit for each */
};

struct frame_memory {
	bool (*read)(void *context, uint64_t address, uint64_t *word);
	void *context;
};

enum step_result {
	STEP_DONE,
	STEP_OUTERMOST, /* the rules say that it has no caller */
	STEP_FAILED,    /* and the state is as it was */
};

static inline bool frame_knows(const struct frame_state *state, uint64_t number)
{
	return number < REGISTER_COUNT && state->known >> number & 1;
}

static inline void frame_set(struct frame_state *state, int number, uint64_t value)
{
	state->values[number] = value;
	state->known |= 1U << number;
}

/* Whether it is the frame that the kernel builds for a signal's handler. */
bool frame_is_signal(Dwarf_Frame *rules);
enum step_result frame_step(Dwarf_Frame *rules, const struct frame_memory *memory,
			    struct frame_state *state);

#define PRESERVED_REGISTERS 6

/* The rules of an ordinary function, which are quick to follow and small enough to keep. */
struct plain_rules {
	int32_t frame_offset; /* from `frame_register` to the caller's stack pointer */
	uint8_t frame_register;
	int16_t saved[PRESERVED_REGISTERS]; /* from there; 0 if the register is unchanged */
};

/* False if they need frame_step. */
bool plain_rules_from(Dwarf_Frame *rules, struct plain_rules *plain);
enum step_result plain_step(const struct plain_rules *plain, const struct frame_memory *memory,
			    struct frame_state *state);
/* For code that keeps a frame pointer. Only the caller's frame pointer is known afterwards. */
enum step_result frame_pointer_step(const struct frame_memory *memory, struct frame_state *state);
