#include "gpu/nvml/monitor/library.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/io.h"
#include "gpu/nvml/monitor/monitor.h"
#include "sources/pcie/tables.h"

bool nvidia_driver_is_loaded(void)
{
	return access("/sys/module/nvidia", F_OK) == 0;
}

static bool has_nvidia_device(void)
{
	glob_t files = { 0 };
	bool found = false;
	char vendor[16];

	glob("/sys/bus/pci/devices/*/vendor", GLOB_NOSORT, NULL, &files);
	for (size_t i = 0; !found && i < files.gl_pathc; i++)
		found = io_read_text(vendor, sizeof(vendor), "%s", files.gl_pathv[i]) > 0 &&
			strtol(vendor, NULL, 16) == VENDOR_NVIDIA;
	globfree(&files);
	return found;
}

/* The first 535 drivers write larger entries through _v3 than any header declares for it now. */
static void *find_user_list(void *library, const char *kind)
{
	void *function = NULL;
	char name[64];

	for (int version = 2; !function && version <= 3; version++) {
		snprintf(name, sizeof(name), "nvmlDeviceGet%sRunningProcesses_v%d", kind, version);
		function = dlsym(library, name);
	}
	return function;
}

nvmlReturn_t library_start(struct nvml_library *nvml)
{
	/* For root, NVML would load the driver, which somebody has left out on purpose. */
	if (!nvidia_driver_is_loaded() && has_nvidia_device())
		return NVML_ERROR_DRIVER_NOT_LOADED;

	void *library = dlopen(NVML_LIBRARY, RTLD_LAZY);

	if (!library)
		return NVML_ERROR_LIBRARY_NOT_FOUND;
#define FIND(name) nvml->name = dlsym(library, #name);
	NVML_FUNCTIONS(FIND)
#undef FIND
	nvml->list_users[USERS_COMPUTE] = find_user_list(library, "Compute");
	nvml->list_users[USERS_GRAPHICS] = find_user_list(library, "Graphics");
	nvml->list_users[USERS_MPS] = find_user_list(library, "MPSCompute");
	return NVML_CALL(nvml, nvmlInit_v2);
}

bool library_refuses(nvmlReturn_t status)
{
	/* A driver calls a field that is newer than itself an invalid argument. */
	return status == NVML_ERROR_NOT_SUPPORTED || status == NVML_ERROR_NO_PERMISSION ||
	       status == NVML_ERROR_FUNCTION_NOT_FOUND || status == NVML_ERROR_INVALID_ARGUMENT ||
	       status == NVML_ERROR_ARGUMENT_VERSION_MISMATCH || status == NVML_ERROR_DEPRECATED;
}
