#include "gpu/nvml/monitor/events.h"

#include <unistd.h>

#include "gpu/nvml/monitor/monitor.h"

/* Corrected errors can come in storms, so they are taken from their count. */
#define WANTED_EVENTS (nvmlEventTypeXidCriticalError | nvmlEventTypeDoubleBitEccError)
#define WAIT_MS 100
#define PAUSE_AFTER_EVENT_US 1000

static void send_event(const struct event_listener *listener, const nvmlEventData_t *event)
{
	struct health_event record = { .type = event->eventType,
				       .data = event->eventData,
				       .gpu_instance = event->gpuInstanceId };

	for (; record.common.gpu < HEALTH_MAX_GPUS; record.common.gpu++)
		if (event->device && listener->handles[record.common.gpu] == event->device)
			monitor_send(HEALTH_EVENT, &record.common, sizeof(record));
}

static void send_failure(const struct event_listener *listener, nvmlReturn_t status)
{
	struct health_event record = { .common.status = status };

	for (; record.common.gpu < HEALTH_MAX_GPUS; record.common.gpu++)
		if (listener->handles[record.common.gpu])
			monitor_send(HEALTH_EVENT, &record.common, sizeof(record));
}

static void *listen_for_events(void *context)
{
	struct event_listener *listener = context;

	for (bool failed_before = false; !listener->stopping;) {
		nvmlEventData_t event = { 0 };
		nvmlReturn_t status =
			listener->nvml->nvmlEventSetWait_v2(listener->set, &event, WAIT_MS);
		bool failed = status && status != NVML_ERROR_TIMEOUT;

		if (!status)
			send_event(listener, &event);
		if (failed && !failed_before)
			send_failure(listener, status);
		failed_before |= failed;
		/* With a GPU off the bus, each wait fails at once. */
		usleep(failed ? WAIT_MS * 1000 : PAUSE_AFTER_EVENT_US);
	}
	return NULL;
}

static nvmlReturn_t register_gpu(struct event_listener *listener, struct monitored_gpu *gpu)
{
	unsigned long long types = 0;

	if (gpu->failure ||
	    NVML_CALL(gpu->nvml, nvmlDeviceGetSupportedEventTypes, gpu->handle, &types) ||
	    !(types &= WANTED_EVENTS))
		return NVML_ERROR_NOT_SUPPORTED;

	nvmlReturn_t status =
		NVML_CALL(gpu->nvml, nvmlDeviceRegisterEvents, gpu->handle, types, listener->set);

	gpu->event_types = status ? 0 : types;
	listener->handles[gpu->index] = gpu->handle;
	return status;
}

static void free_set(struct event_listener *listener)
{
	NVML_CALL(listener->nvml, nvmlEventSetFree, listener->set);
	listener->set = NULL;
}

void events_start(struct event_listener *listener, struct monitored_gpu *gpus, size_t count)
{
	bool any = false, ruined = false;

	if (!listener->nvml->nvmlEventSetWait_v2 ||
	    NVML_CALL(listener->nvml, nvmlEventSetCreate, &listener->set)) {
		listener->set = NULL;
		return;
	}
	for (size_t i = 0; i < count && !ruined; i++) {
		nvmlReturn_t status = register_gpu(listener, &gpus[i]);

		any |= !status;
		/* After this error, NVML allows nothing but to free the set. */
		ruined = status == NVML_ERROR_UNKNOWN;
	}
	if (any && !ruined &&
	    pthread_create(&listener->thread, NULL, listen_for_events, listener) == 0)
		return;
	free_set(listener);
	for (size_t i = 0; i < count; i++)
		gpus[i].event_types = 0;
}

void events_stop(struct event_listener *listener)
{
	if (!listener->set)
		return;
	listener->stopping = true;
	pthread_join(listener->thread, NULL);
	free_set(listener);
}
