/* NVML, loaded into the monitor process, and a GPU as the monitor knows it. */
#pragma once

#include "gpu/nvml/records.h"

#define NVML_FUNCTIONS(X)                            \
	X(nvmlInit_v2)                               \
	X(nvmlShutdown)                              \
	X(nvmlSystemGetDriverVersion)                \
	X(nvmlDeviceGetCount_v2)                     \
	X(nvmlDeviceGetHandleByIndex_v2)             \
	X(nvmlDeviceGetPciInfo_v3)                   \
	X(nvmlDeviceGetName)                         \
	X(nvmlDeviceGetUUID)                         \
	X(nvmlDeviceGetCudaComputeCapability)        \
	X(nvmlDeviceGetMigMode)                      \
	X(nvmlDeviceGetMaxClockInfo)                 \
	X(nvmlDeviceGetMaxPcieLinkGeneration)        \
	X(nvmlDeviceGetMaxPcieLinkWidth)             \
	X(nvmlDeviceGetUtilizationRates)             \
	X(nvmlDeviceGetMemoryInfo)                   \
	X(nvmlDeviceGetMemoryInfo_v2)                \
	X(nvmlDeviceGetClockInfo)                    \
	X(nvmlDeviceGetCurrentClocksEventReasons)    \
	X(nvmlDeviceGetCurrentClocksThrottleReasons) \
	X(nvmlDeviceGetPowerUsage)                   \
	X(nvmlDeviceGetEnforcedPowerLimit)           \
	X(nvmlDeviceGetTemperatureV)                 \
	X(nvmlDeviceGetTemperature)                  \
	X(nvmlDeviceGetCurrPcieLinkGeneration)       \
	X(nvmlDeviceGetCurrPcieLinkWidth)            \
	X(nvmlDeviceGetPcieReplayCounter)            \
	X(nvmlDeviceGetPcieThroughput)               \
	X(nvmlDeviceGetFieldValues)                  \
	X(nvmlDeviceGetSupportedEventTypes)          \
	X(nvmlEventSetCreate)                        \
	X(nvmlDeviceRegisterEvents)                  \
	X(nvmlEventSetWait_v2)                       \
	X(nvmlEventSetFree)

enum user_list {
	USERS_COMPUTE,
	USERS_GRAPHICS,
	USERS_MPS,
	USER_LISTS
};

/* A function that this driver lacks is NULL. */
struct nvml_library {
#define POINTER_TO(name) typeof(name) *(name);
	NVML_FUNCTIONS(POINTER_TO)
#undef POINTER_TO
	typeof(nvmlDeviceGetComputeRunningProcesses_v3) *list_users[USER_LISTS];
};

#define NVML_CALL(library, name, ...) \
	((library)->name ? (library)->name(__VA_ARGS__) : NVML_ERROR_FUNCTION_NOT_FOUND)

struct monitored_gpu {
	const struct nvml_library *nvml;
	nvmlDevice_t handle;
	unsigned index, nvlinks;
	nvmlReturn_t failure; /* once this is set, it is asked nothing more */
	uint64_t event_types;
	uint64_t unsupported;          /* a bit for each measure that is no longer asked for */
	uint8_t choice[MEASURE_COUNT]; /* which of a measure's fields is asked for */
	bool lacks_list[USER_LISTS];
};

/* Loads and initializes it, which can take seconds, or for ever. */
nvmlReturn_t library_start(struct nvml_library *nvml);
/* Whether asking again would get the same answer. */
bool library_refuses(nvmlReturn_t status);
bool nvidia_driver_is_loaded(void);
