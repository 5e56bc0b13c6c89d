/* Makes what a caller asked for from a capture. */
#pragma once

#include "serve/messages.h"

/*
 * Returns a descriptor that can only read it, and leaves `capture_fd` open. `remark` is a warning
 * to carry, and may be empty.
 */
int product_make(const struct order *order, int capture_fd, const char *remark, uint64_t *size,
		 struct error *error);
