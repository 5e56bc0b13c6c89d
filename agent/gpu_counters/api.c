#include "agent/gpu_counters/api.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define FIRST_VERSION 1206
#define EVALUATOR "libnvperf_host.so"

struct pm_api pm;

int pm_refuse(const struct gpu_address *gpu, const char *format, ...)
{
	char reason[400];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	agent_say(SOURCE_ID_GPU_COUNTERS, AGENT_PARTIAL, "no counters%s%s: %s",
		  gpu ? " for GPU " : "", gpu ? gpu->text : "", reason);
	return PM_EXPLAINED;
}

/*
 * CUPTI asks the loader for it by name alone. Beside a pip package it would then find none, or
 * that of another version.
 */
static bool load_evaluator(void)
{
	char path[PATH_MAX];
	Dl_info cupti;
	const char *slash =
		dladdr(pm.cuptiPmSamplingEnable, &cupti) ? strrchr(cupti.dli_fname, '/') : NULL;

	if (dlopen(EVALUATOR, RTLD_LAZY | RTLD_NOLOAD))
		return true;
	if (slash)
		snprintf(path, sizeof(path), "%.*s/" EVALUATOR, (int)(slash - cupti.dli_fname),
			 cupti.dli_fname);
	return (slash && dlopen(path, RTLD_LAZY)) || dlopen(EVALUATOR, RTLD_LAZY);
}

static bool find_functions(const struct cupti_library *library)
{
	bool found = LOOK_UP(&pm, library->driver, cuDeviceGetPCIBusId) &&
		     LOOK_UP(&pm, library->driver, cuDevicePrimaryCtxGetState);

#define FIND(function) found = found && LOOK_UP(&pm, library->cupti, function);
	PM_FUNCTIONS(FIND)
	return found;
}

bool pm_look_up(const struct cupti_library *library)
{
	pm.version = library->version;
	if (pm.version < FIRST_VERSION || !find_functions(library))
		pm_refuse(NULL,
			  "its CUPTI, of CUDA %u.%u, cannot sample them; use that of 12.6 or later",
			  library->version / 100, library->version % 100);
	else if (!load_evaluator())
		pm_refuse(NULL, "CUPTI needs " EVALUATOR "; put it beside libcupti.so, from the "
				"same package");
	else
		return true;
	return false;
}

static const char *meaning_of(int result)
{
	switch (result) {
	case CUPTI_ERROR_INSUFFICIENT_PRIVILEGES:
		return "the driver keeps them for administrators (ERR_NVGPUCTRPERM); give the "
		       "target CAP_SYS_ADMIN, or load the nvidia module with "
		       "NVreg_RestrictProfilingToAdminUsers=0";
	case CUPTI_ERROR_MIG_DEVICE_NOT_SUPPORTED:
		return "CUPTI cannot sample a MIG instance; use a whole GPU";
	case CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED:
	case CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES:
		return "it is a virtual GPU that does not allow profiling; enable that on its host";
	case CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED:
		return "confidential computing is on, which hides them";
	case CUPTI_ERROR_OLD_PROFILER_API_INITIALIZED:
	case CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED:
		return "another profiler is in the process; run it without that";
	case CUPTI_ERROR_INVALID_CHIP_NAME:
		return "the GPU is newer than the process's CUPTI; use a newer one";
	default:
		return NULL;
	}
}

void pm_explain(const struct gpu_address *gpu, int result)
{
	if (meaning_of(result))
		pm_refuse(gpu, "%s", meaning_of(result));
	else if (result != PM_EXPLAINED)
		pm_refuse(gpu,
			  "%s gave %s; check that CUPTI is no newer than the driver, and "
			  "that neither DCGM nor another profiler holds the counters",
			  pm.last_call, cupti_result_name(result));
}
