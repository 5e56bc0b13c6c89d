#include "agent/cupti/facts.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "agent/cupti/api.h"
#include "bpf/cupti.h"

#define CLOCK_TRIES 5
#define REMEMBERED_NAMES 8192
#define LONGEST_NAME (AGENT_MAX_MESSAGE - sizeof(struct cupti_name) - 1)

/* A name that another has pushed out is sent again. */
static _Atomic uint64_t sent_names[REMEMBERED_NAMES];

/* None of these needs a context, or makes one. */
static struct {
	CUPTI_FIELD(cuDeviceGet)
	CUPTI_FIELD(cuDeviceGetName)
	CUPTI_FIELD(cuDeviceGetPCIBusId)
	CUPTI_FIELD(cuDeviceGetUuid_v2)
	CUPTI_FIELD(cuDeviceTotalMem_v2)
	CUPTI_FIELD(cuDeviceGetAttribute)
	CUPTI_FIELD(cuDevicePrimaryCtxGetState)
} driver;

#define ASK(function, ...)                                    \
	(LOOK_UP(&driver, cupti.library->driver, function) && \
	 driver.function(__VA_ARGS__) == CUDA_SUCCESS)

static uint32_t attribute(int device, int which)
{
	int value = 0;

	return ASK(cuDeviceGetAttribute, &value, which, device) ? value : 0;
}

static void send_device(int ordinal)
{
	int device, active = 0;
	unsigned flags;
	size_t bytes;
	CUuuid uuid;

	if (!ASK(cuDeviceGet, &device, ordinal))
		return;

	struct cupti_device found = {
		.time = agent_now(),
		.ordinal = ordinal,
		.has_context = ASK(cuDevicePrimaryCtxGetState, device, &flags, &active) && active,
		.memory_bytes = ASK(cuDeviceTotalMem_v2, &bytes, device) ? bytes : 0,
		.sm_count = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
		.compute_major = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
		.compute_minor = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
		.clock_khz = attribute(device, CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
		.memory_clock_khz = attribute(device, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE),
		.memory_bus_bits = attribute(device, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH),
	};

	if (ASK(cuDeviceGetUuid_v2, &uuid, device))
		memcpy(found.uuid, uuid.bytes, sizeof(found.uuid));
	if (!ASK(cuDeviceGetName, found.name, sizeof(found.name), device))
		found.name[0] = 0;
	if (ASK(cuDeviceGetPCIBusId, found.address, sizeof(found.address), device))
		cupti_send(CUPTI_RECORD_DEVICE, &found, sizeof(found));
}

void facts_begin(void)
{
	for (int i = 0; i < REMEMBERED_NAMES; i++)
		sent_names[i] = 0;
}

void facts_send_devices(void)
{
	for (int ordinal = 0; ordinal < cupti.library->device_count; ordinal++)
		send_device(ordinal);
}

void facts_send_clocks(void)
{
	struct cupti_clock best = { .spread = UINT64_MAX };

	for (int i = 0; i < CLOCK_TRIES; i++) {
		uint64_t before = agent_now(), cuptis = 0;

		if (cupti.cuptiGetTimestamp(&cuptis) != CUPTI_SUCCESS)
			return;

		uint64_t spread = agent_now() - before;

		if (spread < best.spread)
			best = (struct cupti_clock){ before + spread / 2, cuptis, spread };
	}
	cupti_send(CUPTI_RECORD_CLOCK, &best, sizeof(best));
}

/* Not by address, which another name may have after a module is unloaded. */
static uint64_t hash(const char *text, size_t length)
{
	uint64_t sum = length;

	for (size_t at = 0; at < length; at += 8) {
		uint64_t word = 0;

		if (length - at >= 8)
			memcpy(&word, text + at, 8);
		else
			memcpy(&word, text + at, length - at);
		sum = (sum ^ word) * 0x9e3779b97f4a7c15;
		sum ^= sum >> 32;
	}
	return sum ?: 1;
}

uint64_t facts_name(const char *text)
{
	if (!text)
		return 0;

	size_t length = strnlen(text, LONGEST_NAME), size = sizeof(struct cupti_name) + length + 1;
	uint64_t id = hash(text, length);

	if (sent_names[id % REMEMBERED_NAMES] == id)
		return id;

	/* The target's threads may have small stacks. */
	struct cupti_name *name = calloc(1, size);

	if (!name)
		return id;
	name->id = id;
	memcpy(name + 1, text, length);
	if (cupti_send(CUPTI_RECORD_NAME, name, size))
		sent_names[id % REMEMBERED_NAMES] = id;
	free(name);
	return id;
}
