/* The arguments of a call's span. */
#pragma once

#include "base/field.h"
#include "gpu/calls/values.h"
#include "timeline/timeline.h"

struct arguments {
	struct field items[EVENT_MAX_ARGS];
	char texts[EVENT_MAX_ARGS][40];
	size_t count;
};

void arguments_add(struct arguments *arguments, struct field field);
/* All but the kernel's name. */
void arguments_describe(struct arguments *arguments, struct values values);
