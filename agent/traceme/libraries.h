/*
 * Finds a library that the target has loaded, waits until it is initialized, and keeps it loaded
 * for good. Each returns its handle, or NULL if it is not there.
 */
#pragma once

#include <stdint.h>

/* The address of its .dynamic tells it from another library that has taken its place. */
void *hold_library_at(uint64_t load_bias, uint64_t dynamic_section);
/* By the last part of its path. */
void *hold_library_named(const char *name);
