/* Puts Python frames in the place of the evaluation loops that run them. */
#pragma once

#include "sources/python/catalog.h"
#include "sources/samples/worker.h"

/* Those whose loops the unwinder did not reach go beyond its gap. */
void python_interleave(const struct python_stack *stack, struct code_catalog *catalog,
		       unwound_list *frames);
