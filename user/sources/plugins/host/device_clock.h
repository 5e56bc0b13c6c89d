/* Converts a device's ticks to ebprof's clock, by the pairs of readings that its plugin gives. */
#pragma once

#include "importers/clock_map.h"

struct device_clock {
	double nominal_ns_per_tick;
	struct clock_map map;
};

/* False if the time is not after that of the last pair. */
bool device_clock_sync(struct device_clock *clock, uint64_t ticks, uint64_t time);
/* 0 before the first pair. */
uint64_t device_clock_time(struct device_clock *clock, uint64_t ticks);
