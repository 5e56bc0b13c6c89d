/* The keeper of frames and stacks. A cut gets only those that its records refer to. */
#pragma once

#include "rolling/cut.h"
#include "rolling/rolling.h"
#include "sources/samples/definitions.h"

struct stacks;

/* Defines this stack in the cut. */
void stacks_use(struct stacks *stacks, struct cut *cut, uint32_t stack);
/* After a cut: its frames that may yet get a name. */
void stacks_take_unnamed(struct stacks *stacks, struct rolling_cut *result);
bool stacks_are_named(const struct stacks *stacks, const struct rolling_cut *result);
void stacks_write_names(struct stacks *stacks, struct cut *cut, const struct rolling_cut *result);
