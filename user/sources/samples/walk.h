/* Turns the registers and the copied memory of a thread into its frames. */
#pragma once

#include "sources/samples/spaces.h"
#include "sources/samples/worker.h"

struct walker;

struct walker *walker_new(struct spaces *spaces);
void walker_free(struct walker *walker);
/* Appends them, innermost first. */
void walker_unwind(struct walker *walker, const struct raw_stack *stack, unwound_list *frames);
