/* Looks up many processes' containers, and reads each container's names once. */
#pragma once

#include "target/container.h"
#include "target/process.h"

struct container_finder;

struct container_finder *container_finder_new(void);
/* Like container_of_process. */
bool container_finder_look_up(struct container_finder *finder, pid_t pid,
			      struct container *container);
/*
 * Appends the processes that match, but no pause process. Returns whether there are any, or a pod
 * that had some is still there to start them again.
 */
bool container_finder_list(struct container_finder *finder, const char *pod, const char *name,
			   pid_list *pids);
void container_finder_free(struct container_finder *finder);
