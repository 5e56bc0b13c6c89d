/* Calls to CUPTI's PM sampling, and what their failures mean for the user. */
#pragma once

#include "agent/cupti/library.h"
#include "bpf/gpu_counters.h"
#include "gpu/counters/abi.h"
#include "gpu/cupti/abi.h"
#include "gpu/cupti/abi_driver.h"

#define PM_FUNCTIONS(X)                              \
	X(cuptiGetTimestamp)                         \
	X(cuptiProfilerInitialize)                   \
	X(cuptiProfilerDeviceSupported)              \
	X(cuptiDeviceGetChipName)                    \
	X(cuptiProfilerHostInitialize)               \
	X(cuptiProfilerHostDeinitialize)             \
	X(cuptiProfilerHostGetMetricProperties)      \
	X(cuptiProfilerHostConfigAddMetrics)         \
	X(cuptiProfilerHostGetConfigImageSize)       \
	X(cuptiProfilerHostGetConfigImage)           \
	X(cuptiProfilerHostGetNumOfPasses)           \
	X(cuptiProfilerHostEvaluateToGpuValues)      \
	X(cuptiPmSamplingGetCounterAvailability)     \
	X(cuptiPmSamplingEnable)                     \
	X(cuptiPmSamplingSetConfig)                  \
	X(cuptiPmSamplingGetCounterDataSize)         \
	X(cuptiPmSamplingCounterDataImageInitialize) \
	X(cuptiPmSamplingStart)                      \
	X(cuptiPmSamplingStop)                       \
	X(cuptiPmSamplingDisable)                    \
	X(cuptiPmSamplingDecodeData)                 \
	X(cuptiPmSamplingGetCounterDataInfo)         \
	X(cuptiPmSamplingCounterDataGetSampleInfo)
#define PM_FIELD(function) typeof(function) *(function);

extern struct pm_api {
	PM_FUNCTIONS(PM_FIELD)
	PM_FIELD(cuDeviceGetPCIBusId)
	PM_FIELD(cuDevicePrimaryCtxGetState)
	unsigned version;
	const char *last_call;
} pm;

/* CUPTI compares structSize with where the last field ends, which is before any padding. */
#define SIZED(parameters, last)                                                          \
	((parameters).structSize =                                                       \
		 offsetof(typeof(parameters), last) + sizeof(typeof((parameters).last)), \
	 &(parameters))
#define PM_CALL(function, parameters, last) \
	(pm.last_call = #function, pm.function(SIZED(parameters, last)))

/* In place of CUPTI's result, for a failure that the user has been told of. */
#define PM_EXPLAINED (-1)

/* False after giving the reason. */
bool pm_look_up(const struct cupti_library *library);
/* Tells the user why the last call failed. `gpu` may be NULL. */
void pm_explain(const struct gpu_address *gpu, int result);
/* Tells the user, and returns PM_EXPLAINED. */
int pm_refuse(const struct gpu_address *gpu, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
