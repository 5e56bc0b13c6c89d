/* Continuous profiling: a rolling window, and snapshots of it. */
#pragma once

#include "rolling/rolling.h"
#include "serve/messages.h"
#include "serve/serve.h"

struct rolling *continuous_new(const struct serve_plan *plan);
/* As product_make, of the window that ends within the next second. */
int continuous_snapshot(struct rolling *rolling, const struct order *order, uint64_t *size,
			struct error *error);
