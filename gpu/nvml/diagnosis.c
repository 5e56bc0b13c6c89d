#include "gpu/nvml/diagnosis.h"

#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/units.h"
#include "gpu/nvml/channel.h"

#define PATIENCE (10 * NS_PER_S)
#define SHUTDOWN_PATIENCE (150 * NS_PER_MS)

int nvml_diagnose(struct error *finding)
{
	uint64_t deadline = clock_now() + PATIENCE;
	struct health_started started = { 0 };
	struct monitor_channel channel;
	union health_message message;
	unsigned readable = 0;
	bool ready = false;
	int failure = nvml_is_installed() ? channel_open(&channel, false, finding)
					  : nvml_explain_absence(finding);

	if (failure)
		return failure;
	while (!ready && channel_receive(&channel, &message, deadline)) {
		unsigned kind = message.common.header.kind;

		if (kind == HEALTH_STARTED)
			started = message.started;
		readable += kind == HEALTH_GPU && !message.common.status;
		ready = kind == HEALTH_READY;
	}
	channel_close(&channel, ready ? clock_now() + SHUTDOWN_PATIENCE : 0);
	if (!ready)
		return error_set(finding, ETIMEDOUT, "NVML %s; see whether nvidia-smi works",
				 channel.ended ? "crashed" : "does not answer");
	failure = nvml_check_start(&started, finding);
	if (failure)
		return failure;
	if (readable < started.gpu_count)
		return error_set(finding, ENODEV,
				 "only %u of %u GPUs can be read; see nvidia-smi and dmesg",
				 readable, started.gpu_count);
	snprintf(finding->text, sizeof(finding->text),
		 "load, clocks, links and errors of %u GPU%s, with driver %.*s", readable,
		 readable == 1 ? "" : "s", (int)sizeof(started.driver), started.driver);
	return 0;
}
