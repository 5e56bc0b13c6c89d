#include <stdatomic.h>
#include <unistd.h>

#include "state.h"

#define SUPPORTED                                                         \
	(nvmlEventTypeXidCriticalError | nvmlEventTypeSingleBitEccError | \
	 nvmlEventTypeDoubleBitEccError | nvmlEventTypeClock)

static struct nvmlEventSet_st {
	unsigned long long types[MAX_GPUS];
	long read_so_far;
	bool live, ruined;
	atomic_int waiters;
} only_set;

nvmlReturn_t nvmlDeviceGetSupportedEventTypes(nvmlDevice_t device, unsigned long long *types)
{
	nvmlReturn_t result = enter_device(__func__, device);

	*types = result ? GARBAGE : setting(device->index, "event_types", SUPPORTED);
	return result;
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set)
{
	nvmlReturn_t result = enter(__func__, NO_GPU);

	only_set.live = !result;
	*set = &only_set;
	return result;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types,
				      nvmlEventSet_t set)
{
	nvmlReturn_t result = enter_device(__func__, device);

	REQUIRE(set == &only_set && set->live && !set->ruined);
	if (!result && types & ~setting(device->index, "event_types", SUPPORTED))
		return NVML_ERROR_NOT_SUPPORTED;
	set->ruined = result == NVML_ERROR_UNKNOWN;
	set->types[device->index] |= result ? 0 : types;
	return result;
}

static bool take_event(nvmlEventSet_t set, nvmlEventData_t *event)
{
	FILE *file = open_file("events", "r");
	bool found = false;
	int gpu;

	fseek(file, set->read_so_far, SEEK_SET);
	while (!found && fscanf(file, "%d %llu %llu %u", &gpu, &event->eventType, &event->eventData,
				&event->gpuInstanceId) == 4) {
		set->read_so_far = ftell(file);
		event->device = &devices[gpu];
		found = set->types[gpu] & event->eventType;
	}
	fclose(file);
	return found;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *event, unsigned timeout_ms)
{
	REQUIRE(set == &only_set && set->live && !set->ruined);
	set->waiters++;

	nvmlReturn_t result = enter(__func__, NO_GPU);

	if (!result && !take_event(set, event)) {
		usleep(timeout_ms * 1000);
		result = NVML_ERROR_TIMEOUT;
	}
	set->waiters--;
	return result;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set)
{
	REQUIRE(set == &only_set && set->live && !set->waiters);
	set->live = false;
	return enter(__func__, NO_GPU);
}
