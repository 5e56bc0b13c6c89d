/* What the source `pytorch` and its part of the agent tell each other. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TORCH_LIBRARY "libtorch_cpu.so"

struct torch_settings {
	bool input_shapes;
	bool is_late; /* the process has been running in the window */
};

/* The agent exports one by this name, which ebprof reads in a child with no agent thread. */
#define TORCH_CHILD_EXPORT "ebprof_torch_child"

struct torch_child {
	int32_t pid;      /* its own number for itself, if it has kept its parent's callback */
	uint32_t has_run; /* an operator */
};
