/* What ebprof tells the agent of one copy of USD's trace library. */
#pragma once

#include <stdint.h>

/* The end of the linker's name for the function that marks that library. */
#define USD_SET_ENABLED "14TraceCollector10SetEnabledEb"

struct usd_settings {
	uint64_t set_enabled; /* its address */
	char scope[120];      /* USD's namespace as the linker spells it, which holds the version */
};
