/*
 * Leads TraceCollector::SetEnabled itself to its hook. Python's binding holds the function's
 * address, so no slot is on its way; and a 1 that is stored over our 1 could not be noticed later.
 */
#pragma once

#include <stdbool.h>

/* The gate that it writes, or NULL if its code is not as expected. */
int *setter_find_gate(void);
/* Makes it jump through this slot of its library. False if its code may not be written. */
bool setter_divert(void **slot);
/* False if it still jumps through the slot. */
bool setter_restore(void);
