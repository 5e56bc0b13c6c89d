#include "gpu/nvml/monitor/queries.h"

#include "base/units.h"
#include "gpu/nvml/monitor/fields.h"

/* For this long, nvmlDeviceGetPcieThroughput sleeps between two looks at a counter. */
#define PCIE_SAMPLE_TIME (20 * NS_PER_MS)

#define ASK(inquiry, name, ...) \
	NVML_CALL((inquiry)->gpu->nvml, name, (inquiry)->gpu->handle, __VA_ARGS__)

/* For a function whose last argument is where it puts one number. */
#define READ(inquiry, measure, name, ...)                                                 \
	do {                                                                              \
		unsigned number = 0;                                                      \
                                                                                          \
		if (inquiry_wants(inquiry, measure)) {                                    \
			nvmlReturn_t result = ASK(inquiry, name, ##__VA_ARGS__, &number); \
                                                                                          \
			add(inquiry, measure, result, number);                            \
		}                                                                         \
	} while (0)

bool inquiry_wants(const struct inquiry *inquiry, enum health_measure measure)
{
	return !inquiry->gpu->failure && !(inquiry->gpu->unsupported >> measure & 1);
}

void inquiry_add(struct inquiry *inquiry, struct health_reading reading)
{
	if (health_status_is_fatal(reading.status))
		inquiry->gpu->failure = reading.status;
	if (library_refuses(reading.status))
		inquiry->gpu->unsupported |= 1ULL << reading.measure;
	inquiry->record.readings[inquiry->count++] = reading;
}

static void add(struct inquiry *inquiry, enum health_measure measure, nvmlReturn_t status,
		uint64_t value)
{
	inquiry_add(inquiry, (struct health_reading){ measure, status, .value = value });
}

/* The older call counts what the driver has reserved as used. */
static void read_memory(struct inquiry *inquiry, enum health_measure measure)
{
	nvmlMemory_v2_t memory = { .version = nvmlMemory_v2 };
	nvmlMemory_t older = { 0 };

	if (!inquiry_wants(inquiry, measure))
		return;

	nvmlReturn_t status = ASK(inquiry, nvmlDeviceGetMemoryInfo_v2, &memory);

	if (library_refuses(status)) {
		status = ASK(inquiry, nvmlDeviceGetMemoryInfo, &older);
		memory = (nvmlMemory_v2_t){ .total = older.total, .used = older.used };
	}
	add(inquiry, measure, status, measure == MEASURE_MEMORY_TOTAL ? memory.total : memory.used);
}

static void read_temperature(struct inquiry *inquiry)
{
	nvmlTemperature_t sensor = { nvmlTemperature_v1, NVML_TEMPERATURE_GPU };

	if (!inquiry_wants(inquiry, MEASURE_TEMPERATURE))
		return;

	nvmlReturn_t status = ASK(inquiry, nvmlDeviceGetTemperatureV, &sensor);

	if (library_refuses(status))
		READ(inquiry, MEASURE_TEMPERATURE, nvmlDeviceGetTemperature, NVML_TEMPERATURE_GPU);
	else
		add(inquiry, MEASURE_TEMPERATURE, status, (uint64_t)sensor.temperature);
}

static void read_utilization(struct inquiry *inquiry)
{
	nvmlUtilization_t percent = { 0 };

	if (!inquiry_wants(inquiry, MEASURE_UTILIZATION))
		return;

	nvmlReturn_t status = ASK(inquiry, nvmlDeviceGetUtilizationRates, &percent);

	add(inquiry, MEASURE_UTILIZATION, status, percent.gpu);
	add(inquiry, MEASURE_MEMORY_ACTIVITY, status, percent.memory);
}

static void read_clock_reasons(struct inquiry *inquiry)
{
	unsigned long long bits = 0;

	if (!inquiry_wants(inquiry, MEASURE_CLOCK_REASONS))
		return;

	nvmlReturn_t status = ASK(inquiry, nvmlDeviceGetCurrentClocksEventReasons, &bits);

	if (library_refuses(status))
		status = ASK(inquiry, nvmlDeviceGetCurrentClocksThrottleReasons, &bits);
	add(inquiry, MEASURE_CLOCK_REASONS, status, bits);
}

void query_facts(struct inquiry *inquiry)
{
	unsigned mig = 0, pending;
	int major = 0, minor = 0;
	nvmlReturn_t status = ASK(inquiry, nvmlDeviceGetCudaComputeCapability, &major, &minor);

	add(inquiry, MEASURE_COMPUTE_MAJOR, status, (uint64_t)major);
	add(inquiry, MEASURE_COMPUTE_MINOR, status, (uint64_t)minor);
	if (inquiry_wants(inquiry, MEASURE_MIG)) {
		status = ASK(inquiry, nvmlDeviceGetMigMode, &mig, &pending);
		add(inquiry, MEASURE_MIG, status, mig);
	}
	add(inquiry, MEASURE_EVENT_TYPES, NVML_SUCCESS, inquiry->gpu->event_types);
	read_memory(inquiry, MEASURE_MEMORY_TOTAL);
	READ(inquiry, MEASURE_MAX_SM_CLOCK, nvmlDeviceGetMaxClockInfo, NVML_CLOCK_SM);
	READ(inquiry, MEASURE_MAX_PCIE_GENERATION, nvmlDeviceGetMaxPcieLinkGeneration);
	READ(inquiry, MEASURE_MAX_PCIE_WIDTH, nvmlDeviceGetMaxPcieLinkWidth);
	fields_count_nvlinks(inquiry);
}

/* The reasons come after the utilization and the clock, by which they are judged. */
void query_activity(struct inquiry *inquiry)
{
	read_utilization(inquiry);
	READ(inquiry, MEASURE_SM_CLOCK, nvmlDeviceGetClockInfo, NVML_CLOCK_SM);
	read_clock_reasons(inquiry);
	READ(inquiry, MEASURE_POWER, nvmlDeviceGetPowerUsage);
}

void query_state(struct inquiry *inquiry)
{
	read_memory(inquiry, MEASURE_MEMORY_USED);
	read_temperature(inquiry);
	READ(inquiry, MEASURE_MEMORY_CLOCK, nvmlDeviceGetClockInfo, NVML_CLOCK_MEM);
	READ(inquiry, MEASURE_POWER_LIMIT, nvmlDeviceGetEnforcedPowerLimit);
	READ(inquiry, MEASURE_PCIE_GENERATION, nvmlDeviceGetCurrPcieLinkGeneration);
	READ(inquiry, MEASURE_PCIE_WIDTH, nvmlDeviceGetCurrPcieLinkWidth);
}

void query_counts(struct inquiry *inquiry)
{
	READ(inquiry, MEASURE_PCIE_REPLAYS, nvmlDeviceGetPcieReplayCounter);
	fields_read(inquiry);
}

/* NVML also has running counts of these bytes, but their 32 bits wrap several times a second. */
void query_pcie_traffic(struct inquiry *inquiry)
{
	READ(inquiry, MEASURE_PCIE_FROM_DEVICE, nvmlDeviceGetPcieThroughput,
	     NVML_PCIE_UTIL_TX_BYTES);
	READ(inquiry, MEASURE_PCIE_TO_DEVICE, nvmlDeviceGetPcieThroughput, NVML_PCIE_UTIL_RX_BYTES);
	inquiry->asleep = inquiry->count * PCIE_SAMPLE_TIME;
}
