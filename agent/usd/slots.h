/* Leads the calls of USD's functions to the hooks, through each module's global offset table. */
#pragma once

#include "agent/usd/library.h"

/* Also of modules that were loaded since the last call. False if some could not be changed. */
bool slots_divert(void);
/* The trace library's own slot for a function, or NULL if it calls that directly. */
void **slots_own(enum hooked function);
void slots_restore(bool keep_scope);
