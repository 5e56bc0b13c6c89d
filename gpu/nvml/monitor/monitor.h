/*
 * The monitor is ebprof run again, as a process that only asks NVML. A thread would not do: one
 * that is stuck in the driver keeps its whole process from exiting, and the library may crash.
 *
 * Its standard input is a socket, on which it sends the records of gpu/nvml/records.h. It starts
 * its readings when a byte arrives, takes the last when its input ends, and dies with ebprof.
 */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "gpu/nvml/records.h"

#define NVML_LIBRARY "libnvidia-ml.so.1"
#define MONITOR_COMMAND "internal-gpu-monitor"
/* Its argument for also finding the GPUs' users where NVML cannot. */
#define MONITOR_SEARCH "search"

int command_gpu_monitor(char **argv, struct error *error);

/* For its own threads. It fills in the header. */
void monitor_send(enum health_record_kind kind, struct health_record *record, size_t size);
