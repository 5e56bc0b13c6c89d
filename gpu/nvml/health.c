#include "gpu/nvml/health.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/units.h"
#include "sources/pcie/tables.h"
#include "timeline/rows.h"
#include "timeline/vocabulary.h"

/* A link takes a moment to come up to speed, so one reading proves nothing. */
#define LINK_READINGS_TO_JUDGE 2

static struct field whole(const char *key, double value)
{
	return value >= 0 && value < 0x1p64 ? field_uint(key, (uint64_t)round(value))
					    : (struct field){ key };
}

static struct field share(const char *key, const struct tally *percent)
{
	return field_double(key, tally_mean(percent) / 100);
}

static struct field truth(const char *key, double value)
{
	return field_if(!isnan(value), field_bool(key, value != 0));
}

static void join(char *text, size_t size, const uint64_t *numbers, size_t count)
{
	text[0] = '\0';
	for (size_t i = 0, used = 0; i < count && used < size; i++)
		used += snprintf(text + used, size - used, "%s%" PRIu64, i ? "," : "", numbers[i]);
}

/* CUPTI may know what NVML does not, so an unknown must not replace anything. */
static void set_known(struct timeline *timeline, struct row *row, struct fields fields)
{
	for (size_t i = 0; i < fields.count; i++)
		if (fields.items[i].type != FIELD_UNKNOWN)
			row_set(timeline, row, (struct fields){ &fields.items[i], 1 });
}

static void write_identity(const struct gpu_health *gpu, const char *driver,
			   struct timeline *timeline, struct row *row)
{
	const struct tally *of = gpu->measures;
	const char *state = !gpu->failure                            ? "ok"
			    : gpu->failure == NVML_ERROR_GPU_IS_LOST ? "lost"
								     : "reset_required";

	set_known(timeline, row,
		  FIELDS(field_text("address", gpu->address), field_uint("index", gpu->index),
			 field_text("name", gpu->name), field_text("uuid", gpu->uuid),
			 field_text("driver_version", driver), field_text("state", state),
			 whole("memory_bytes", of[MEASURE_MEMORY_TOTAL].last),
			 whole("compute_major", of[MEASURE_COMPUTE_MAJOR].last),
			 whole("compute_minor", of[MEASURE_COMPUTE_MINOR].last),
			 truth("mig", of[MEASURE_MIG].last)));
}

/* A monitor that hung or crashed cannot say what did not happen. */
static bool heard_to_the_end(const struct gpu_health *gpu, struct timeline *timeline)
{
	return gpu->heard_until >= timeline_info(timeline)->end;
}

static void write_users(const struct gpu_health *gpu, struct timeline *timeline, struct row *row)
{
	bool all_listed = gpu->listed && !gpu->some_unlisted && heard_to_the_end(gpu, timeline);
	bool used = gpu->target_pids.count, known = used || all_listed;
	char pids[MAX_LISTED * 21];

	join(pids, sizeof(pids), gpu->target_pids.items, gpu->target_pids.count);
	set_known(timeline, row,
		  FIELDS(field_if(known, field_bool("used_by_target", used)),
			 field_if(known, field_text("target_pids", pids)),
			 whole("target_memory_bytes", gpu->most_target_memory),
			 field_if(all_listed || gpu->most_others,
				  field_uint("other_processes", gpu->most_others))));
}

static void write_load(const struct gpu_health *gpu, struct timeline *timeline, struct row *row)
{
	const struct tally *of = gpu->measures;

	set_known(timeline, row,
		  FIELDS(field_uint("measured_ns", of[MEASURE_SM_CLOCK].measured_ns
							   ?: of[MEASURE_UTILIZATION].measured_ns),
			 share("utilization", &of[MEASURE_UTILIZATION]),
			 share("memory_utilization", &of[MEASURE_MEMORY_ACTIVITY]),
			 whole("peak_memory_bytes", of[MEASURE_MEMORY_USED].most),
			 whole("sm_clock_mhz", tally_mean(&of[MEASURE_SM_CLOCK])),
			 whole("max_sm_clock_mhz", of[MEASURE_MAX_SM_CLOCK].last),
			 whole("memory_clock_mhz", tally_mean(&of[MEASURE_MEMORY_CLOCK])),
			 field_double("power_watts", tally_mean(&of[MEASURE_POWER])),
			 field_double("peak_power_watts", of[MEASURE_POWER].most),
			 field_double("power_limit_watts", of[MEASURE_POWER_LIMIT].least),
			 whole("peak_temperature_c", of[MEASURE_TEMPERATURE].most),
			 whole("peak_memory_temperature_c", of[MEASURE_MEMORY_TEMPERATURE].most),
			 share("idle_share", &gpu->idle), share("throttled_share", &gpu->throttled),
			 whole("throttled_sm_clock_mhz", tally_mean(&gpu->throttled_clock))));
	for (size_t i = 0; i < CLOCK_REASON_COUNT; i++)
		set_known(timeline, row, FIELDS(share(clock_reasons[i].key, &gpu->reasons[i])));
}

static void write_links(const struct gpu_health *gpu, struct timeline *timeline, struct row *row)
{
	const struct tally *of = gpu->measures;
	double generation = of[MEASURE_MAX_PCIE_GENERATION].last;
	double width = of[MEASURE_MAX_PCIE_WIDTH].last;
	bool judged =
		gpu->busy_link_readings >= LINK_READINGS_TO_JUDGE && !isnan(generation + width);

	set_known(
		timeline, row,
		FIELDS(whole("pcie_generation", of[MEASURE_PCIE_GENERATION].most),
		       whole("pcie_width", of[MEASURE_PCIE_WIDTH].most),
		       whole("max_pcie_generation", generation), whole("max_pcie_width", width),
		       field_if(judged, field_bool("pcie_slow_under_load",
						   of[MEASURE_PCIE_GENERATION].most < generation ||
							   of[MEASURE_PCIE_WIDTH].most < width)),
		       whole("pcie_to_device_bytes_per_s", tally_mean(&of[MEASURE_PCIE_TO_DEVICE])),
		       whole("pcie_from_device_bytes_per_s",
			     tally_mean(&of[MEASURE_PCIE_FROM_DEVICE])),
		       whole("nvlinks", of[MEASURE_NVLINKS].last),
		       whole("nvlinks_up", of[MEASURE_NVLINKS_UP].last),
		       field_if(!isnan(of[MEASURE_NVLINKS_UP].last),
				field_uint("nvlinks_lost", gpu->most_nvlinks_lost)),
		       whole("nvlink_sent_bytes", tally_total(&of[MEASURE_NVLINK_SENT])),
		       whole("nvlink_received_bytes", tally_total(&of[MEASURE_NVLINK_RECEIVED])),
		       whole("nvlink_sent_bytes_per_s",
			     tally_mean(&of[MEASURE_NVLINK_SENT]) * NS_PER_S),
		       whole("nvlink_received_bytes_per_s",
			     tally_mean(&of[MEASURE_NVLINK_RECEIVED]) * NS_PER_S)));
}

/* The pcie source knows the narrowest link between the GPU and the CPU. Its decoder ends first. */
static void write_path(const struct gpu_health *gpu, struct timeline *timeline, struct row *row)
{
	double path =
		row_number(rows_find(timeline, PCIE_DEVICES, gpu->address), "path_bytes_per_s");
	double busier = fmax(tally_mean(&gpu->measures[MEASURE_PCIE_TO_DEVICE]),
			     tally_mean(&gpu->measures[MEASURE_PCIE_FROM_DEVICE]));

	if (path > 0)
		set_known(timeline, row, FIELDS(field_double("pcie_path_share", busier / path)));
}

static void write_errors(const struct gpu_health *gpu, struct timeline *timeline, struct row *row)
{
	const struct tally *of = gpu->measures;
	struct field types = whole("", of[MEASURE_EVENT_TYPES].last);
	bool listened = types.type != FIELD_UNKNOWN && types.u & nvmlEventTypeXidCriticalError &&
			!gpu->events_failed && heard_to_the_end(gpu, timeline);
	double uncorrected = tally_errors(&of[MEASURE_ECC_UNCORRECTED]);
	char xids[MAX_LISTED * 21];
	uint64_t counted = 0;

	for (size_t i = MEASURE_PCIE_REPLAYS; i < MEASURE_COUNT; i++)
		counted = MAX(counted, of[i].measured_ns);
	if (gpu->double_bit_errors)
		uncorrected = fmax(uncorrected, (double)gpu->double_bit_errors);
	join(xids, sizeof(xids), gpu->xids.items, gpu->xids.count);
	set_known(timeline, row,
		  FIELDS(field_uint("counted_ns", counted),
			 whole("pcie_replays", tally_errors(&of[MEASURE_PCIE_REPLAYS])),
			 whole("nvlink_crc_errors", tally_errors(&of[MEASURE_NVLINK_CRC_ERRORS])),
			 whole("nvlink_replays", tally_errors(&of[MEASURE_NVLINK_REPLAYS])),
			 whole("nvlink_recoveries", tally_errors(&of[MEASURE_NVLINK_RECOVERIES])),
			 whole("ecc_corrected", tally_errors(&of[MEASURE_ECC_CORRECTED])),
			 whole("ecc_uncorrected", uncorrected),
			 field_if(listened || gpu->xid_count,
				  field_uint("xid_errors", gpu->xid_count)),
			 field_if(listened || gpu->xid_count, field_text("xids", xids))));
}

void health_write_row(const struct gpu_health *gpu, const char *driver, struct timeline *timeline)
{
	struct row *row = rows_put(timeline, TABLE_GPUS, gpu->address);

	write_identity(gpu, driver, timeline, row);
	write_users(gpu, timeline, row);
	write_load(gpu, timeline, row);
	write_links(gpu, timeline, row);
	write_path(gpu, timeline, row);
	write_errors(gpu, timeline, row);
}
