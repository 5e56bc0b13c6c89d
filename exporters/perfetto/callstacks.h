/* Defines the timeline's stacks for one packet sequence, under their own ids. */
#pragma once

#include "exporters/writer.h"
#include "timeline/stacks.h"

struct callstacks;

struct callstacks *callstacks_new(struct timeline *timeline, struct writer *out);
void callstacks_free(struct callstacks *callstacks);
/* Within a packet: writes whatever of the stack is not defined yet. */
void callstacks_intern(struct callstacks *callstacks, stack_id stack);
