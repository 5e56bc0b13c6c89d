/* What TensorFlow's ProfileRequest means to ebprof. */
#pragma once

#include "profiler.pb-c.h"
#include "serve/messages.h"

/* Fills in an order that has its product. Failures are usage errors. */
int profile_options_read(const Tensorflow__ProfileRequest *request, struct order *order,
			 struct error *error);
/* A caller's milliseconds. Too many to count is 0, for no end; none is a second. */
uint64_t profile_duration(uint64_t ms);
