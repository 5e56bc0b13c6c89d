/* Waits for Xid and ECC errors, on a thread that a stuck reading does not hold up. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "gpu/nvml/monitor/library.h"

struct event_listener {
	const struct nvml_library *nvml;
	nvmlEventSet_t set;
	nvmlDevice_t handles[HEALTH_MAX_GPUS];
	pthread_t thread;
	atomic_bool stopping;
};

/* Sets each GPU's event_types. */
void events_start(struct event_listener *listener, struct monitored_gpu *gpus, size_t count);
void events_stop(struct event_listener *listener);
