/*
 * PM sampling. What needs no GPU (which metrics a chip has, and how many passes they take) is left
 * to NVIDIA's library, which must be in the folder of the libnvperf_host.so that is loaded.
 *
 * In the environment:
 *   SIM_CHIP            GH100 by default
 *   SIM_PM_FAILS        FUNCTION:RESULT, such as cuptiPmSamplingEnable:35
 *   SIM_PM_UNSUPPORTED  the architecture, vGpu or confidentialCompute is what rules it out
 *   SIM_PM_LOCKS        a file: the process that locks byte N has the counters of device N
 */
#pragma once

#include "tool.h"

#if CUDA_VERSION >= 12060
#define HAS_PM_SAMPLING

#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>

/* What a counter data image holds here. */
struct pm_image {
	uint64_t magic;
	uint32_t device;
	size_t capacity, count;
	struct pm_sample {
		uint64_t start, end; /* the simulator's */
		uint64_t shown_start, shown_end;
	} samples[];
};

#pragma GCC visibility push(hidden)
/* Checks what holds for every call, and returns the result that it was told to fail with. */
CUptiResult pm_enter(const char *function, size_t size, size_t wanted_size, const void *reserved);
const struct pm_image *pm_image_at(const uint8_t *data, size_t size);
#pragma GCC visibility pop

#define PM_ENTER(type)                                                                   \
	do {                                                                             \
		CUptiResult failure =                                                    \
			pm_enter(__func__, p->structSize, type##_STRUCT_SIZE, p->pPriv); \
		if (failure)                                                             \
			return failure;                                                  \
	} while (0)

#endif
