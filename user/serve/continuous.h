/* Continuous profiling: a rolling window, and snapshots of it. */
#pragma once

#include "rolling/rolling.h"
#include "serve/messages.h"

#define CONTINUOUS_SPACE (64 * MIB)

/* As product_make, of the window that ends within the next second. */
int continuous_snapshot(struct rolling *rolling, const struct order *order, uint64_t *size,
			struct error *error);
