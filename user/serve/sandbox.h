/* Takes from the network process all that it does not need. */
#pragma once

#include "base/error.h"

struct sandbox {
	bool has_no_root; /* it is not uid 0 */
	bool has_no_files, has_filter;
};

/*
 * Keeps standard error and these two descriptors. It does as much as its capabilities allow, and
 * fails if that would leave files or other processes within reach.
 */
int sandbox_enter(int first, int second, struct sandbox *sandbox, struct error *error);
/* Leaves only the system calls that serving needs. Others fail with EPERM. */
bool sandbox_filter_calls(void);
