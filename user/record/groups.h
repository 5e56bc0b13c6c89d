/* Targets whose processes come and go: a cgroup, a container or a pod. */
#pragma once

#include "record/options.h"

static inline bool target_is_in_containers(const struct record_options *options)
{
	return options->container || options->pod;
}

static inline bool target_is_group(const struct record_options *options)
{
	return options->cgroup || target_is_in_containers(options);
}
