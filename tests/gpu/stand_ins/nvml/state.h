/*
 * A stand-in for NVML. It lives in the folder $SIM_NVML, which tests/gpu/simulated_nvml.py keeps:
 *
 *   state       lines of "GPU.KEY VALUE", or "KEY VALUE" for all GPUs; read at each call
 *   events      lines of "GPU TYPE DATA INSTANCE"
 *   calls       written: a line of "FUNCTION GPU" for each call
 *   violations  written: the documented rules that the caller broke
 *
 * A function's name as a key gives its result, or HANG or CRASH. The key "all" is for any function.
 */
#pragma once

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stdbool.h>
#include <stdio.h>

#define MAX_GPUS 16
#define NO_GPU (-1)
#define HANG (-1)
#define CRASH (-2)
/* What a failed call leaves behind. It would pass for a utilization, a clock or a temperature. */
#define GARBAGE 77

struct nvmlDevice_st {
	int index;
};

extern struct nvmlDevice_st devices[MAX_GPUS];
extern int starts;

FILE *open_file(const char *name, const char *mode);
bool find_setting(int gpu, const char *key, char *value, size_t size);
long long setting(int gpu, const char *key, long long otherwise);
/* Returns NVML_ERROR_INVALID_ARGUMENT. */
nvmlReturn_t violation(const char *function, const char *rule);
nvmlReturn_t enter(const char *function, int gpu);
nvmlReturn_t enter_device(const char *function, nvmlDevice_t device);

#define REQUIRE(condition)                                      \
	do {                                                    \
		if (!(condition))                               \
			return violation(__func__, #condition); \
	} while (0)
