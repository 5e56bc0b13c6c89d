/*
 * Where the monitor may load libraries from. It runs as root, and LD_LIBRARY_PATH is often the
 * job's own, with folders that the job can write to.
 */
#pragma once

#include <stdbool.h>

struct search_path {
	char *trusted; /* for the monitor's LD_LIBRARY_PATH */
	char *refused; /* an NVML that the loader would have taken otherwise, or NULL */
};

struct search_path search_path_find(void);
void search_path_free(struct search_path *path);
/* As `ld.so ebprof`, which makes /proc/self/exe the loader. */
bool started_through_loader(void);
