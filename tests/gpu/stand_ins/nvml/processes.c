/* "compute", "graphics" and "mps" are lists of PID:BYTES. It finds no process by itself. */
#include <stdlib.h>

#include "state.h"

#define MAX_LISTED 64

static nvmlReturn_t list(const char *function, const char *key, nvmlDevice_t device,
			 unsigned *count, nvmlProcessInfo_v2_t *entries)
{
	nvmlReturn_t result = enter_device(function, device);
	nvmlProcessInfo_v2_t found[MAX_LISTED];
	char text[1024] = "", *at = text;
	unsigned room = *count;

	if (result)
		return result;
	find_setting(device->index, key, text, sizeof(text));
	for (*count = 0; *at && *count < MAX_LISTED; ++*count) {
		unsigned instance = setting(device->index, "mig", 0) ? *count : ~0U;
		unsigned pid = strtoul(at, &at, 10);

		found[*count] = (nvmlProcessInfo_v2_t){ pid, strtoull(at + 1, &at, 10), instance,
							instance };
	}
	for (unsigned i = 0; i < *count && *count <= room; i++)
		entries[i] = found[i];
	return *count <= room ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

#define LIST(kind, key)                                                              \
	nvmlReturn_t nvmlDeviceGet##kind##RunningProcesses_v2(                       \
		nvmlDevice_t device, unsigned *count, nvmlProcessInfo_v2_t *entries) \
	{                                                                            \
		return list(__func__, key, device, count, entries);                  \
	}

LIST(Compute, "compute")
LIST(Graphics, "graphics")
LIST(MPSCompute, "mps")
