/* Finds the processes that use a GPU, by their pids in ebprof's namespace. */
#pragma once

#include "gpu/nvml/monitor/library.h"

/* Sends NVML's list for one GPU. False if it may lack some. */
bool users_send_listed(struct monitored_gpu *gpu);
/* Sends AMD's users and, if `nvidia_too`, those that have CUDA's device mapped. */
void users_send_found(bool nvidia_too);
bool amd_driver_is_loaded(void);
