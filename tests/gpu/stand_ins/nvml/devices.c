/* GPU N is at 0000:(3b + N):00.0, as in the stand-in driver. It is a busy, healthy H100. */
#include <string.h>
#include <unistd.h>

#include "state.h"

#define ENTER() nvmlReturn_t result = enter_device(__func__, device)
#define VALUE(key, otherwise) (result ? GARBAGE : setting(device->index, key, otherwise))
#define TOTAL_MEMORY (80LL << 30)
#define RESERVED_MEMORY (512LL << 20)

#define GETTER(function, type, key, otherwise)                          \
	nvmlReturn_t function(nvmlDevice_t device, typeof(type) *value) \
	{                                                               \
		ENTER();                                                \
		*value = VALUE(key, otherwise);                         \
		return result;                                          \
	}

GETTER(nvmlDeviceGetMaxPcieLinkGeneration, unsigned, "max_generation", 5)
GETTER(nvmlDeviceGetMaxPcieLinkWidth, unsigned, "max_width", 16)
GETTER(nvmlDeviceGetCurrPcieLinkGeneration, unsigned, "generation", 5)
GETTER(nvmlDeviceGetCurrPcieLinkWidth, unsigned, "width", 16)
GETTER(nvmlDeviceGetPcieReplayCounter, unsigned, "replays", 1000)
GETTER(nvmlDeviceGetPowerUsage, unsigned, "milliwatts", 400000)
GETTER(nvmlDeviceGetEnforcedPowerLimit, unsigned, "power_limit", 700000)
GETTER(nvmlDeviceGetCurrentClocksThrottleReasons, unsigned long long, "reasons", 0)
#ifdef nvmlClocksEventReasonGpuIdle
GETTER(nvmlDeviceGetCurrentClocksEventReasons, unsigned long long, "reasons", 0)
#endif

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci)
{
	ENTER();
	*pci = (nvmlPciInfo_t){ .domain = VALUE("domain", 0),
				.bus = VALUE("bus", 0x3b + device->index) };
	snprintf(pci->busId, sizeof(pci->busId), NVML_DEVICE_PCI_BUS_ID_FMT,
		 NVML_DEVICE_PCI_BUS_ID_FMT_ARGS(pci));
	return result;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *text, unsigned size)
{
	ENTER();
	REQUIRE(size >= NVML_DEVICE_NAME_V2_BUFFER_SIZE);
	if (result || !find_setting(device->index, "name", text, size))
		strcpy(text, result ? "garbage" : "Simulated H100");
	return result;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *text, unsigned size)
{
	ENTER();
	REQUIRE(size >= NVML_DEVICE_UUID_V2_BUFFER_SIZE);
	text += sprintf(text, "GPU");
	for (int i = 0; i < 16; i++)
		text += sprintf(text, "%s%02x",
				i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
				0x10 * i + device->index);
	return result;
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor)
{
	ENTER();
	*major = VALUE("major", 9);
	*minor = VALUE("minor", 0);
	return result;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending)
{
	ENTER();
	REQUIRE(current && pending);
	*current = *pending = VALUE("mig", NVML_DEVICE_MIG_DISABLE);
	return result;
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t which, unsigned *mhz)
{
	ENTER();
	REQUIRE(which < NVML_CLOCK_COUNT);
	*mhz = which == NVML_CLOCK_SM ? VALUE("max_sm_clock", 1980) : GARBAGE;
	return result;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t which, unsigned *mhz)
{
	ENTER();
	REQUIRE(which < NVML_CLOCK_COUNT);
	*mhz = which == NVML_CLOCK_SM    ? VALUE("sm_clock", 1950)
	       : which == NVML_CLOCK_MEM ? VALUE("memory_clock", 2619)
					 : GARBAGE;
	return result;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *percent)
{
	ENTER();
	if (!result && setting(device->index, "mig", 0))
		result = NVML_ERROR_NOT_SUPPORTED;
	percent->gpu = VALUE("utilization", 90);
	percent->memory = VALUE("memory_utilization", 40);
	return result;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory)
{
	ENTER();
	memory->total = VALUE("memory_total", TOTAL_MEMORY);
	memory->used = VALUE("memory_used", 10LL << 30) + RESERVED_MEMORY;
	memory->free = memory->total - memory->used;
	return result;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
	ENTER();
	REQUIRE(memory->version == nvmlMemory_v2);
	memory->total = VALUE("memory_total", TOTAL_MEMORY);
	memory->used = VALUE("memory_used", 10LL << 30);
	memory->reserved = RESERVED_MEMORY;
	memory->free = memory->total - memory->used - memory->reserved;
	return result;
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t which,
				      unsigned *celsius)
{
	ENTER();
	REQUIRE(which == NVML_TEMPERATURE_GPU);
	*celsius = VALUE("temperature", 60);
	return result;
}

#ifdef nvmlTemperature_v1
nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *sensor)
{
	ENTER();
	REQUIRE(sensor->version == nvmlTemperature_v1 &&
		sensor->sensorType == NVML_TEMPERATURE_GPU);
	sensor->temperature = VALUE("temperature", 60);
	return result;
}
#endif

nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t device, nvmlPcieUtilCounter_t which,
					 unsigned *kib_per_s)
{
	ENTER();
	REQUIRE(which < NVML_PCIE_UTIL_COUNT);
	usleep(result ? 0 : 20000);
	*kib_per_s =
		which == NVML_PCIE_UTIL_TX_BYTES ? VALUE("pcie_tx", 1000) : VALUE("pcie_rx", 5000);
	return result;
}
