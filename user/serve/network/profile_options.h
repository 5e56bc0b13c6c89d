/* What TensorFlow's ProfileRequest means to ebprof. */
#pragma once

#include "profiler.pb-c.h"
#include "serve/messages.h"

/* Fills in all but the product. `start` is on ebprof's clock, or 0. Failures are usage errors. */
int profile_options_read(const Tensorflow__ProfileRequest *request, struct order *order,
			 uint64_t *start, struct error *error);
/* A caller's milliseconds. Too many to count is 0, for no end; none is a second. */
uint64_t profile_duration(uint64_t ms);
