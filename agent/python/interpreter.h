/* Finds the target's CPython, 3.10 to 3.14, whether it is in the program or in a library. */
#pragma once

#include <stdbool.h>

#include "agent/feature.h"

/*
 * For a feature's `start`. False after giving the reason to agent_say as AGENT_FAILED. The
 * interpreter need not be initialized yet. The rest is for use after this has returned true.
 */
bool python_find(enum source_id source);

/* 12 for CPython 3.12. */
int python_minor(void);
/* What the interpreter exports under this name, or NULL. It calls the loader: not under the GIL. */
void *python_symbol(const char *name);
/* Initialized, and not finalizing. */
bool python_is_running(void);
