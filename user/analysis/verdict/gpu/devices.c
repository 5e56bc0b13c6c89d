/* Each GPU's health as it bears on a verdict: when it was throttled, and whether its link is bad.
 */
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "analysis/verdict/gpu/inquiry.h"
#include "gpu/nvml/meanings.h"
#include "sources/pcie/tables.h"
#include "timeline/gpu/devices.h"
#include "timeline/vocabulary.h"

/* The shares of its clock below which a GPU is throttled. A busy one is often at its power limit.
 */
#define LOW_CLOCK 0.9
#define LOW_CLOCK_AT_POWER_LIMIT (2.0 / 3)
#define SATURATED 0.95
/* Copies that use less of a slow link are held by something else. */
#define LINK_IN_USE 0.25

struct device *gpu_device(struct inquiry *inquiry, name_id address)
{
	struct timeline *timeline = inquiry->timeline;

	vec_for_each(known, &inquiry->devices)
		if ((*known)->address == address)
			return *known;

	struct device *device = xcalloc(1, sizeof(*device));

	*device = (struct device){ (uint32_t)inquiry->devices.count, address };
	if (address) {
		device->row = gpu_row(timeline, address);
		device->hop = rows_find(timeline, PCIE_DEVICES, timeline_text(timeline, address));
	}
	vec_push(&inquiry->devices, device);
	return device;
}

static bool lists(const char *pids, uint32_t pid)
{
	for (char *end; pids && *pids; pids = end + (*end != '\0'))
		if (strtoull(pids, &end, 10) == pid)
			return true;
	return false;
}

struct device *gpu_device_of_pid(struct inquiry *inquiry, uint32_t pid)
{
	const row_list *rows = rows_of(inquiry->timeline, TABLE_GPUS);
	const char *address = "";
	int count = 0;

	for (size_t i = 0; rows && i < rows->count; i++) {
		const char *pids = row_text(rows->items[i], "target_pids");

		if (pids ? lists(pids, pid) : rows->count == 1) {
			address = rows->items[i]->key;
			count++;
		}
	}
	return gpu_device(inquiry, count == 1 ? timeline_intern(inquiry->timeline, address) : 0);
}

bool gpu_is_saturated(const struct device *device)
{
	return row_number(device->row, "utilization") >= SATURATED &&
	       !(row_number(device->row, "other_processes") > 0);
}

bool gpu_is_tpu(const struct device *device)
{
	return strncmp(row_text(device->row, "title") ?: "", "TPU", 3) == 0;
}

double gpu_path_rate(const struct device *device)
{
	return row_number(device->row, "pcie_path_bytes_per_s");
}

double gpu_copy_rate(const struct copy_sum *sum)
{
	return sum->ns ? (double)sum->bytes / (double)sum->ns * NS_PER_S : NAN;
}

/* NVML calls a link loaded only while kernels run, which a job that only copies never shows. */
static bool stays_slow_while_copying(const struct inquiry *inquiry, const struct device *device,
				     const struct copy_sum *copies)
{
	const char *state = row_text(device->hop, "link_state") ?: "";
	uint64_t duration = inquiry->summary->duration_ns;

	return (strcmp(state, "power_saving") == 0 || strcmp(state, "few_lanes") == 0 ||
		row_number(device->row, "pcie_generation") <
			row_number(device->row, "max_pcie_generation") ||
		row_number(device->row, "pcie_width") <
			row_number(device->row, "max_pcie_width")) &&
	       duration >= 2 * NS_PER_S && copies->ns >= duration / 2 &&
	       gpu_copy_rate(copies) <= gpu_path_rate(device);
}

struct copy_sum gpu_all_copies(const struct device *device)
{
	struct copy_sum all = { 0 };

	for (enum host_memory memory = 0; memory < HOST_MEMORIES; memory++) {
		all.count += device->copies[memory].count;
		add_saturating(&all.bytes, device->copies[memory].bytes);
		add_saturating(&all.ns, device->copies[memory].ns);
	}
	return all;
}

static void examine_link(struct inquiry *inquiry, struct device *device)
{
	struct copy_sum all = gpu_all_copies(device);
	double use = gpu_copy_rate(&all) / gpu_path_rate(device);

	device->health = pcie_path_health(inquiry->timeline, device->hop);
	device->is_slow_under_load = row_number(device->row, "pcie_slow_under_load") == 1 ||
				     stays_slow_while_copying(inquiry, device, &all);
	device->link_is_to_blame =
		((device->health.slow_hop || device->is_slow_under_load) && !(use < LINK_IN_USE)) ||
		((device->health.errors > 0 || row_number(device->row, "pcie_replays") > 0) &&
		 !(use >= LINK_FULL));
}

/* What follows "GPU 0 (0000:3b:00.0) " in a series' name, as a `struct reading` has it, or -1. */
static int reason_of(const char *rest)
{
	static const char slowed[] = "slowed by ";

	if (strcmp(rest, "SM clock") == 0)
		return CLOCK_REASON_COUNT;
	for (int i = 0; strncmp(rest, slowed, strlen(slowed)) == 0 && i < CLOCK_REASON_COUNT; i++)
		if (clock_reasons[i].throttles &&
		    strcmp(rest + strlen(slowed), clock_reasons[i].words) == 0)
			return i;
	return -1;
}

static void read_clocks(struct inquiry *inquiry, struct device *device)
{
	struct timeline *timeline = inquiry->timeline;
	char mark[64];

	snprintf(mark, sizeof(mark), "(%.40s) ", timeline_text(timeline, device->address));
	for (track_id id = 0; !inquiry->failure && id < timeline_track_count(timeline); id++) {
		const char *rest =
			series_of(timeline, id)
				? strstr(timeline_text(timeline,
						       timeline_track_at(timeline, id)->name),
					 mark)
				: NULL;
		int reason = rest ? reason_of(rest + strlen(mark)) : -1;

		if (reason < 0)
			continue;

		struct timeline_cursor *cursor = timeline_cursor_open_flat(timeline, id);

		for (const struct event *sample; (sample = timeline_cursor_next(cursor));) {
			struct reading reading = { (uint64_t)reason,
						   (uint64_t)fmin(fmax(sample->value, 0), 1e9) };

			sorter_put(&inquiry->sorter, (struct queue){ CLOCKS, device->place },
				   sample->start, &reading, sizeof(reading), NULL);
		}
		inquiry->failure = timeline_cursor_close(cursor, &inquiry->error);
	}
}

void gpu_examine_devices(struct inquiry *inquiry)
{
	vec_for_each(each, &inquiry->devices) {
		struct device *device = *each;

		examine_link(inquiry, device);
		device->max_mhz = row_number(device->row, "max_sm_clock_mhz");
		if (row_number(device->row, "throttled_share") > 0)
			read_clocks(inquiry, device);
		sorter_open(&device->readings, &inquiry->sorter,
			    (struct queue){ CLOCKS, device->place }, &device->reading,
			    sizeof(device->reading));
	}
}

bool gpu_is_throttled(struct device *device, uint64_t now, uint64_t *until)
{
	const struct reading *reading = &device->reading;
	double low = 0;

	for (; device->readings.valid && device->readings.key <= now;
	     sorter_next(&device->readings))
		if (reading->reason == CLOCK_REASON_COUNT)
			device->mhz = reading->value;
		else if (reading->value)
			device->reasons |= 1U << reading->reason;
		else
			device->reasons &= ~(1U << reading->reason);
	if (device->readings.valid)
		*until = MIN(*until, device->readings.key);
	for (uint32_t left = device->reasons; left; left &= left - 1)
		low = fmax(low, strcmp(clock_reasons[__builtin_ctz(left)].key, "power_cap_share")
					? LOW_CLOCK
					: LOW_CLOCK_AT_POWER_LIMIT);
	return device->mhz && (double)device->mhz < low * device->max_mhz;
}
