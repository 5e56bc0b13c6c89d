/* Turns the monitor's readings into tracks and host events, and gathers each GPU's figures. */
#include "gpu/nvml/decoder.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/units.h"
#include "gpu/nvml/health.h"
#include "timeline/vocabulary.h"

#define EVENT_TRACK "GPU health"
#define UNDER_LOAD_PERCENT 50
#define FIRST_LEVEL MEASURE_UTILIZATION
#define FIRST_COUNT MEASURE_PCIE_REPLAYS

static const struct measure_spec {
	const char *name, *unit;
	enum shown shown;
	/* Outside these, it is a driver's way to say that it does not know. 0: no upper limit. */
	uint64_t least, most;
	double scale; /* 0: none */
} specs[MEASURE_COUNT] = {
	[MEASURE_MEMORY_TOTAL] = { .least = 1, .most = 1ULL << 50 },
	[MEASURE_MAX_SM_CLOCK] = { .least = 1, .most = 100000 },
	[MEASURE_MAX_PCIE_GENERATION] = { .least = 1, .most = 15 },
	[MEASURE_MAX_PCIE_WIDTH] = { .least = 1, .most = 32 },
	[MEASURE_UTILIZATION] = { "utilization", "%", SHOWN_ALWAYS, 0, 100 },
	[MEASURE_MEMORY_ACTIVITY] = { "memory utilization", "%", SHOWN_IF_NOT_ZERO, 0, 100 },
	[MEASURE_SM_CLOCK] = { "SM clock", "MHz", SHOWN_ALWAYS, 0, 100000 },
	[MEASURE_POWER] = { "power", "W", SHOWN_ALWAYS, 1, 10000000, 1e-3 },
	[MEASURE_POWER_LIMIT] = { "power limit", "W", SHOWN_IF_CHANGED, 1, 10000000, 1e-3 },
	[MEASURE_MEMORY_USED] = { "memory used", "bytes", SHOWN_ALWAYS, 0, 1ULL << 50 },
	[MEASURE_MEMORY_CLOCK] = { "memory clock", "MHz", SHOWN_IF_CHANGED, 0, 100000 },
	[MEASURE_TEMPERATURE] = { "temperature", "°C", SHOWN_ALWAYS, 1, 200 },
	[MEASURE_MEMORY_TEMPERATURE] = { .least = 1, .most = 200 },
	[MEASURE_PCIE_GENERATION] = { "PCIe generation", "generation", SHOWN_IF_CHANGED, 1, 15 },
	[MEASURE_PCIE_WIDTH] = { "PCIe width", "lanes", SHOWN_IF_CHANGED, 1, 32 },
	[MEASURE_PCIE_FROM_DEVICE] = { "PCIe from device", "bytes/s", SHOWN_IF_NOT_ZERO, 0,
				       512 * MIB, KIB },
	[MEASURE_PCIE_TO_DEVICE] = { "PCIe to device", "bytes/s", SHOWN_IF_NOT_ZERO, 0, 512 * MIB,
				     KIB },
	[MEASURE_NVLINKS_UP] = { "NVLinks up", "links", SHOWN_IF_CHANGED, 0, 1024 },
	[MEASURE_PCIE_REPLAYS] = { "PCIe replays", "replays" },
	[MEASURE_ECC_CORRECTED] = { "corrected ECC errors", "errors" },
	[MEASURE_ECC_UNCORRECTED] = { "uncorrected ECC errors", "errors" },
	[MEASURE_NVLINK_SENT] = { "NVLink sent", "bytes" },
	[MEASURE_NVLINK_RECEIVED] = { "NVLink received", "bytes" },
	[MEASURE_NVLINK_CRC_ERRORS] = { "NVLink CRC errors", "errors" },
	[MEASURE_NVLINK_REPLAYS] = { "NVLink replays", "replays" },
	[MEASURE_NVLINK_RECOVERIES] = { "NVLink recoveries", "recoveries" },
};

struct gpus {
	struct decoding *decoding;
	char *driver;
	struct gpu_health *all[HEALTH_MAX_GPUS];
};

static void *create(struct decoding *decoding)
{
	struct gpus *gpus = xcalloc(1, sizeof(*gpus));

	gpus->decoding = decoding;
	return gpus;
}

#define TEXT_OF(array) ((array)[0] ? xstrndup(array, sizeof(array)) : NULL)

static void start_tally(struct gpus *gpus, const struct gpu_health *gpu, struct tally *tally,
			const char *prefix, struct measure_spec spec)
{
	tally_init(tally, decoding_timeline(gpus->decoding),
		   xasprintf("%s %s%s", gpu->label, prefix, spec.name ?: ""), spec.unit,
		   spec.shown);
}

static void add_gpu(struct gpus *gpus, const struct health_gpu *record)
{
	struct gpu_health *gpu = gpus->all[record->common.gpu] = xcalloc(1, sizeof(*gpu));

	*gpu = (struct gpu_health){ record->common.gpu, TEXT_OF(record->address),
				    TEXT_OF(record->name), TEXT_OF(record->uuid),
				    .most_target_memory = NAN };
	gpu->label = xasprintf("GPU %u (%s)", gpu->index, gpu->address);
	for (size_t i = 0; i < MEASURE_COUNT; i++)
		start_tally(gpus, gpu, &gpu->measures[i], "", specs[i]);
	for (size_t i = 0; i < CLOCK_REASON_COUNT; i++)
		start_tally(
			gpus, gpu, &gpu->reasons[i], "slowed by ",
			(struct measure_spec){ clock_reasons[i].words, "%", SHOWN_IF_NOT_ZERO });
	start_tally(gpus, gpu, &gpu->idle, "", (struct measure_spec){ 0 });
	start_tally(gpus, gpu, &gpu->throttled, "", (struct measure_spec){ 0 });
	start_tally(gpus, gpu, &gpu->throttled_clock, "", (struct measure_spec){ 0 });
}

static void for_each_tally(struct gpu_health *gpu, void (*call)(struct tally *, uint64_t),
			   uint64_t time)
{
	for (size_t i = 0; i < MEASURE_COUNT; i++)
		call(&gpu->measures[i], time);
	for (size_t i = 0; i < CLOCK_REASON_COUNT; i++)
		call(&gpu->reasons[i], time);
	call(&gpu->idle, time);
	call(&gpu->throttled, time);
	call(&gpu->throttled_clock, time);
}

static void add_event(struct gpus *gpus, const struct gpu_health *gpu, const char *what,
		      uint64_t time, struct fields details)
{
	struct field args[8] = { field_text("address", gpu->address) };
	char *name = xasprintf("GPU %u: %s", gpu->index, what);

	for (size_t i = 0; i < details.count; i++)
		args[i + 1] = details.items[i];
	decoding_add_host_event(gpus->decoding, EVENT_TRACK, name, time,
				(struct fields){ args, details.count + 1 });
	free(name);
}

static void fall_silent(struct gpu_health *gpu, uint64_t time)
{
	gpu->heard_until = MIN(gpu->heard_until, time);
	for_each_tally(gpu, tally_expire, time);
}

static void check_status(struct gpus *gpus, struct gpu_health *gpu, unsigned status, uint64_t time)
{
	if (gpu->failure || !health_status_is_fatal(status))
		return;
	gpu->failure = status;
	fall_silent(gpu, time);
	add_event(gpus, gpu, status == NVML_ERROR_GPU_IS_LOST ? "off the bus" : "needs a reset",
		  time, (struct fields){ 0 });
}

/* A GPU with no work lowers its clocks, and may name any reason for that. */
static void judge_clocks(struct gpu_health *gpu, uint64_t time, uint64_t expires,
			 const struct health_reading *reading)
{
	bool idle = reading->value & nvmlClocksEventReasonGpuIdle ||
		    gpu->measures[MEASURE_UTILIZATION].value == 0;
	double all = reading->status ? NAN : 100;
	bool throttled = false;

	for (size_t i = 0; i < CLOCK_REASON_COUNT; i++) {
		bool applies = !idle && reading->value & clock_reasons[i].bit;

		tally_level(&gpu->reasons[i], time, expires, all * applies);
		throttled |= applies && clock_reasons[i].throttles;
	}
	tally_level(&gpu->idle, time, expires, all * idle);
	tally_level(&gpu->throttled, time, expires, all * throttled);
	tally_level(&gpu->throttled_clock, time, expires,
		    throttled && !reading->status ? gpu->measures[MEASURE_SM_CLOCK].value : NAN);
}

static void take_level(struct gpus *gpus, struct gpu_health *gpu, uint64_t time, uint64_t expires,
		       const struct health_reading *reading)
{
	const struct measure_spec *spec = &specs[reading->measure];
	struct tally *tally = &gpu->measures[reading->measure];
	bool known = !reading->status && reading->value >= spec->least &&
		     reading->value <= (spec->most ?: UINT32_MAX);
	double value = known ? (double)reading->value * (spec->scale ?: 1) : NAN;

	if (reading->measure == MEASURE_NVLINKS_UP && value < tally->last) {
		gpu->most_nvlinks_lost = MAX(gpu->most_nvlinks_lost, tally->most - value);
		add_event(gpus, gpu, "NVLink down", time,
			  FIELDS(field_uint("nvlinks_up", reading->value)));
	}
	if (reading->measure == MEASURE_PCIE_WIDTH && known &&
	    !isnan(gpu->measures[MEASURE_PCIE_GENERATION].value))
		gpu->busy_link_readings +=
			gpu->measures[MEASURE_UTILIZATION].value >= UNDER_LOAD_PERCENT;
	tally_level(tally, time, reading->measure < FIRST_LEVEL ? UINT64_MAX : expires, value);
}

/* However seldom it is read, a total needs a reading near the window's end. */
static void take_count(struct gpus *gpus, struct gpu_health *gpu, uint64_t time,
		       const struct health_reading *reading)
{
	struct tally *tally = &gpu->measures[reading->measure];

	if (reading->status) {
		tally_expire(tally, tally->time);
		return;
	}

	double rise =
		tally_count(tally, time, time + HEALTH_GRACE_NS, reading->value, reading->basis);

	if (rise > 0 && (reading->measure == MEASURE_ECC_CORRECTED ||
			 reading->measure == MEASURE_ECC_UNCORRECTED))
		add_event(gpus, gpu, specs[reading->measure].name, time,
			  FIELDS(field_uint(KEY_COUNT, (uint64_t)fmin(rise, 0x1p63))));
}

static void take_readings(struct gpus *gpus, struct gpu_health *gpu,
			  const struct health_readings *record, size_t size)
{
	size_t count =
		(size - offsetof(struct health_readings, readings)) / sizeof(struct health_reading);
	uint64_t time = record->common.header.time;
	uint64_t expires = time + record->interval + HEALTH_GRACE_NS;

	gpu->heard_until = gpu->failure ? gpu->heard_until : MAX(gpu->heard_until, expires);
	for (size_t i = 0; i < count && i < MEASURE_COUNT && !gpu->failure; i++) {
		const struct health_reading *reading = &record->readings[i];

		check_status(gpus, gpu, reading->status, time);
		if (reading->measure == MEASURE_CLOCK_REASONS)
			judge_clocks(gpu, time, expires, reading);
		else if (reading->measure < FIRST_COUNT)
			take_level(gpus, gpu, time, expires, reading);
		else if (reading->measure < MEASURE_COUNT)
			take_count(gpus, gpu, time, reading);
	}
}

static void add_once(number_list *list, uint64_t number)
{
	vec_for_each(old, list)
		if (*old == number)
			return;
	if (list->count < MAX_LISTED)
		vec_push(list, number);
}

static void take_users(struct gpus *gpus, struct gpu_health *gpu, const struct health_users *record,
		       size_t size)
{
	size_t count = (size - offsetof(struct health_users, users)) / sizeof(struct health_user);
	size_t entries = count + record->others + record->unresolved;
	double memory = count ? 0 : NAN;

	check_status(gpus, gpu, record->common.status, record->common.header.time);
	gpu->listed = true;
	/* NVML lists a process for a moment after its pid has gone, but that adds no entry. */
	gpu->some_unlisted |=
		record->common.status || (record->unresolved && entries > gpu->last_user_count);
	gpu->last_user_count = entries;
	gpu->most_others = MAX(gpu->most_others, record->others);
	for (size_t i = 0; i < count && i < HEALTH_MAX_USERS; i++) {
		uint64_t bytes = record->users[i].memory;

		add_once(&gpu->target_pids, record->users[i].pid);
		/* In a container, some drivers give 0 for what they cannot look up. */
		memory += bytes && bytes != UINT64_MAX ? (double)bytes : NAN;
	}
	gpu->most_target_memory = fmax(gpu->most_target_memory, memory);
}

static void take_event(struct gpus *gpus, struct gpu_health *gpu, const struct health_event *record)
{
	uint64_t time = record->common.header.time;
	char what[32];

	if (record->common.status) {
		gpu->events_failed = true;
	} else if (record->type == nvmlEventTypeDoubleBitEccError) {
		gpu->double_bit_errors++;
		add_event(gpus, gpu, "double-bit ECC error", time, (struct fields){ 0 });
	} else if (record->type == nvmlEventTypeXidCriticalError) {
		gpu->xid_count++;
		add_once(&gpu->xids, record->data);
		snprintf(what, sizeof(what), "Xid %" PRIu64, record->data);
		add_event(gpus, gpu, what, time,
			  FIELDS(field_uint("xid", record->data),
				 field_text("meaning", xid_meaning(record->data)),
				 field_if(record->gpu_instance != UINT32_MAX,
					  field_uint("gpu_instance", record->gpu_instance))));
	}
}

static size_t least_size(unsigned kind)
{
	static const size_t sizes[] = {
		[HEALTH_STARTED] = sizeof(struct health_started),
		[HEALTH_GPU] = sizeof(struct health_gpu),
		[HEALTH_READINGS] = offsetof(struct health_readings, readings),
		[HEALTH_USERS] = offsetof(struct health_users, users),
		[HEALTH_EVENT] = sizeof(struct health_event),
		[HEALTH_CRASHED] = sizeof(struct health_record),
	};

	return kind < ARRAY_SIZE(sizes) ? sizes[kind] : 0;
}

/* These all go through the journal, and so come in the order that they were sent. */
static void decode(void *self, const struct record_header *header, size_t size)
{
	const union health_message *record = (const void *)header;
	struct gpus *gpus = self;

	if (!least_size(header->kind))
		return;
	if (size < least_size(header->kind) || record->common.gpu >= HEALTH_MAX_GPUS) {
		decoding_malformed(gpus->decoding);
		return;
	}

	struct gpu_health *gpu = gpus->all[record->common.gpu];

	if (header->kind == HEALTH_STARTED)
		gpus->driver = gpus->driver ?: TEXT_OF(record->started.driver);
	else if (header->kind == HEALTH_GPU && !gpu && record->gpu.address[0])
		add_gpu(gpus, &record->gpu);
	else if (header->kind == HEALTH_READINGS && gpu)
		take_readings(gpus, gpu, &record->readings, size);
	else if (header->kind == HEALTH_USERS && gpu)
		take_users(gpus, gpu, &record->users, size);
	else if (header->kind == HEALTH_EVENT && gpu)
		take_event(gpus, gpu, &record->event);
	for (size_t i = 0; header->kind == HEALTH_CRASHED && i < HEALTH_MAX_GPUS; i++)
		if (gpus->all[i])
			fall_silent(gpus->all[i], header->time);
}

static void finish(void *self)
{
	struct gpus *gpus = self;
	struct timeline *timeline = decoding_timeline(gpus->decoding);

	for (size_t i = 0; i < HEALTH_MAX_GPUS; i++) {
		struct gpu_health *gpu = gpus->all[i];

		if (!gpu)
			continue;
		for_each_tally(gpu, tally_end, timeline_info(timeline)->end);
		health_write_row(gpu, gpus->driver, timeline);
		vec_free(&gpu->xids);
		vec_free(&gpu->target_pids);
		free(gpu->address);
		free(gpu->name);
		free(gpu->uuid);
		free(gpu->label);
		free(gpu);
	}
	free(gpus->driver);
	free(gpus);
}

const struct decoder nvml_decoder = { .create = create, .decode = decode, .finish = finish };
