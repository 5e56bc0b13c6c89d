/* The DWARF expressions that call frame information may hold. */
#pragma once

#include "unwind/step.h"

struct expression_scope {
	const struct frame_state *state;
	const struct frame_memory *memory;
	uint64_t frame_address; /* the canonical one; 0 while that is being worked out */
};

/* False if it is malformed, has a branch, or needs a register or a word that is not known. */
bool expression_evaluate(const struct expression_scope *scope, const uint8_t *bytes, size_t size,
			 uint64_t *value);
