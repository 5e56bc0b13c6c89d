/* Which process of a capture a job's own profile is of: in a container, its pid does not say. */
#pragma once

#include <stdint.h>

/* The one that has the very same spans; 0 if there is none. The two share a wall clock. */
uint32_t job_process_find(const char *profile_path, const char *capture_path);
