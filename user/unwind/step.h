/* One step from a frame to its caller. */
#pragma once

#include "unwind/cfi.h"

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

enum step_result frame_step(const struct frame_rules *rules, const struct frame_memory *memory,
			    struct frame_state *state);
/* For code that keeps a frame pointer. Only the caller's frame pointer is known afterwards. */
enum step_result frame_pointer_step(const struct frame_memory *memory, struct frame_state *state);
