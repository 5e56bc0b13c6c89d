/* ebprof's end of the monitor process. Nothing here waits for longer than it is told to. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "gpu/nvml/records.h"

struct monitor_channel {
	pid_t pid; /* 0 if there is no monitor */
	int socket;
	bool ended;
};

/* By the loader's own search, without loading it. */
bool nvml_is_installed(void);
/* Why the library is not to be had. It always fails. */
int nvml_explain_absence(struct error *error);
/* Fails if NVML gave no GPUs. */
int nvml_check_start(const struct health_started *started, struct error *error);

int channel_open(struct monitor_channel *channel, bool search, struct error *error);
void channel_start_readings(struct monitor_channel *channel);
void channel_end_readings(struct monitor_channel *channel);
/* Returns the message's size, or 0 if none came by the deadline or the monitor has ended. */
size_t channel_receive(struct monitor_channel *channel, union health_message *message,
		       uint64_t deadline);
/* Kills the monitor if it has not gone by the deadline. */
void channel_close(struct monitor_channel *channel, uint64_t deadline);
