#include "analysis/path/kinds.h"

const char *verdict_kind_name(enum verdict_kind kind)
{
	static const char *const names[VERDICT_KINDS] = {
		[VERDICT_CPU_COMPUTE] = "cpu_compute",
		[VERDICT_CPU_CONTENTION] = "cpu_contention",
		[VERDICT_CPU_THROTTLED] = "cpu_throttled",
		[VERDICT_LOCK_WAIT] = "lock_wait",
		[VERDICT_GIL] = "gil",
		[VERDICT_DISK_IO] = "disk_io",
		[VERDICT_PAGE_FAULTS] = "page_faults",
		[VERDICT_INPUT_PIPELINE] = "input_pipeline",
		[VERDICT_NETWORK_BANDWIDTH] = "network_bandwidth",
		[VERDICT_NETWORK_LOSS] = "network_loss",
		[VERDICT_NETWORK_PEER] = "network_peer",
		[VERDICT_PCIE_TRANSFER] = "pcie_transfer",
		[VERDICT_PCIE_LINK] = "pcie_link",
		[VERDICT_GPU_COMPUTE] = "gpu_compute",
		[VERDICT_GPU_LAUNCH] = "gpu_launch",
		[VERDICT_GPU_THROTTLED] = "gpu_throttled",
		[VERDICT_COLLECTIVE] = "collective",
		[VERDICT_STRAGGLER] = "straggler",
		[VERDICT_IDLE] = "idle",
		[VERDICT_UNKNOWN] = "unknown",
	};

	return names[kind];
}
