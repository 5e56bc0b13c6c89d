/*
 * Which container and pod a process is in. That is told by its cgroup and by the files of the
 * kubelet and the runtimes, none of which a container can write.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

#define CONTAINER_ID_SIZE 65
#define POD_UID_SIZE 37

/* What is not known is "". */
struct container {
	char id[CONTAINER_ID_SIZE];
	char name[256];
	char pod_uid[POD_UID_SIZE];
	char pod[256];
	char pod_namespace[64];
	bool is_pause;    /* it only holds a pod's namespaces */
	bool is_rootless; /* in a cgroup that a user can name at will, so it has only its id */
};

/* False if it is in none, or has ended. */
bool container_of_process(pid_t pid, struct container *container);
/* Patterns as --pod and --container take them. NULL matches any. A pause process is not left out.
 */
bool container_matches(const struct container *container, const char *pod, const char *name);
/* Refuses patterns that nothing could match. Either may be NULL. */
int container_check_patterns(const char *pod, const char *name, struct error *error);

/* The two halves of container_of_process, for a caller that keeps the names by id. */
bool container_read_ids(pid_t pid, struct container *container);
void container_read_names(pid_t pid, struct container *container);
/* The ids in the text of /proc/PID/cgroup. `machine` is the id of one that ebprof's host is, or "".
 */
bool container_parse_cgroups(char *text, const char *machine, struct container *container);
