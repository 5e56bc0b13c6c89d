/* Opens a perf event on each CPU that is online. */
#pragma once

#include <linux/perf_event.h>

#include "base/error.h"
#include "base/vec.h"

typedef VEC(int) descriptor_list;

/* Their times are CLOCK_BOOTTIME. The list is the caller's to close, after a failure too. */
int cpu_events_open(struct perf_event_attr attributes, descriptor_list *events,
		    struct error *error);
void cpu_events_close(descriptor_list *events);
