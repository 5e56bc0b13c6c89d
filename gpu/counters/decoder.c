#include "gpu/counters/decoder.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/table.h"
#include "base/units.h"
#include "bpf/gpu_counters.h"
#include "timeline/rows.h"
#include "timeline/series.h"
#include "timeline/vocabulary.h"

#define MAX_GPUS 256
/* How far a sample may lie outside the two readings that it fell between. */
#define MAX_EARLINESS (5.0 * NS_PER_S)
#define MAX_LATENESS (50.0 * NS_PER_MS)
/* A clock that a program gives CUPTI is at most this much faster or slower than ours. */
#define MAX_RATE 100.0
/* If samples come this soon after a process was refused, it was another target that held them. */
#define TIME_TO_START (400 * NS_PER_MS)

struct metric {
	track_id track;
	struct row *row;
	uint64_t samples, measured_ns;
};

struct clock {
	double rate, last_seen; /* nanoseconds for each of CUPTI's ticks */
	uint64_t reading;       /* the one in which that was seen, by its start */
};

struct gpu {
	struct gpu_address address;
	struct clock clock;
	uint32_t described, drawn; /* a bit for each metric */
	struct metric metrics[GPU_COUNTERS_MAX];
	uint64_t until; /* where its last sample ended; 0 before the first */
	uint64_t period;
	uint64_t refused; /* when someone else was first found to hold its counters, or 0 */
};

struct counters {
	struct decoding *decoding;
	struct timeline *timeline;
	struct table gpus;
};

static void *create(struct decoding *decoding)
{
	struct counters *counters = xcalloc(1, sizeof(*counters));

	*counters = (struct counters){ decoding, decoding_timeline(decoding),
				       TABLE_OF(struct gpu_address, struct gpu) };
	return counters;
}

static struct gpu *find_gpu(struct counters *counters, const struct gpu_address *given)
{
	struct gpu_address address = { 0 };

	for (size_t i = 0; i < sizeof(address.text) - 1 && given->text[i]; i++)
		address.text[i] = (char)tolower((unsigned char)given->text[i]);
	if (strlen(address.text) < strlen("0000:3b:00.0") ||
	    address.text[strspn(address.text, "0123456789abcdef:.")] ||
	    (counters->gpus.count == MAX_GPUS && !table_get(&counters->gpus, &address)))
		return NULL;

	struct gpu *gpu = table_put(&counters->gpus, &address);

	gpu->address = address;
	return gpu;
}

/* Any further ending, such as .per_second, makes it a level. */
static bool is_amount(const char *name)
{
	const char *ending = strrchr(name, '.');

	return ending && (!strcmp(ending, ".sum") || !strcmp(ending, ".avg") ||
			  !strcmp(ending, ".min") || !strcmp(ending, ".max"));
}

static const char *our_unit(const char *unit)
{
	static const char *const spellings[][2] = {
		{ "percent", "%" },
		{ "byte", "bytes" },
		{ "nanosecond", "ns" },
		{ "byte/second", "bytes/s" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
		if (strcmp(unit, spellings[i][0]) == 0)
			return spellings[i][1];
	return unit;
}

static void describe(struct counters *counters, struct gpu *gpu, struct gpu_counters_metric given)
{
	struct metric *metric = &gpu->metrics[given.index];

	if (metric->row)
		return;
	given.label[sizeof(given.label) - 1] = given.name[sizeof(given.name) - 1] = '\0';
	given.unit[sizeof(given.unit) - 1] = '\0';

	char *name = xasprintf("GPU %s: %s", gpu->address.text, given.label);
	struct series_spec spec = { is_amount(given.name) ? SERIES_RATE : SERIES_LEVEL, HOST_PID,
				    name, "cupti", our_unit(given.unit) };

	metric->track = series_track(counters->timeline, &spec);
	metric->row = rows_put(counters->timeline, TABLE_GPU_COUNTERS, name);
	row_set(counters->timeline, metric->row,
		FIELDS(field_text("address", gpu->address.text), field_text("name", given.label),
		       field_text("metric", given.name), field_text("counter", name)));
	gpu->described |= 1U << given.index;
	free(name);
}

/* An amount that straddles the window's edge counts by the part inside. */
static void draw(struct timeline *timeline, struct metric *metric, uint64_t start, uint64_t end,
		 double value)
{
	const struct timeline_info *window = timeline_info(timeline);
	uint64_t from = MAX(start, window->start), to = MIN(end, window->end);

	if (from >= to)
		return;
	if (series_of(timeline, metric->track)->kind == SERIES_LEVEL)
		series_add_level(timeline, metric->track, from, value);
	else
		series_add_amount(timeline, metric->track, from, to,
				  value * ((double)(to - from) / (double)(end - start)));
	if (isfinite(value)) {
		metric->samples++;
		metric->measured_ns += to - from;
	}
}

static void explain(struct counters *counters, const struct gpu *gpu, const char *what)
{
	char *reason = xasprintf("the counters of GPU %s %s", gpu->address.text, what);

	decoding_partial(counters->decoding, reason);
	free(reason);
}

static void explain_refusal(struct counters *counters, const struct gpu *gpu)
{
	explain(counters, gpu,
		"were held by another profiler or DCGM; end it, or run 'dcgmi profile --pause'");
}

/* From the last sample to `end`, nothing was measured. */
static void leave_gap(struct counters *counters, struct gpu *gpu, uint64_t end, bool lost)
{
	const struct timeline_info *window = timeline_info(counters->timeline);
	uint64_t from = MAX(gpu->until, window->start), to = MIN(end, window->end);

	for (int i = 0; i < GPU_COUNTERS_MAX; i++)
		if (gpu->drawn >> i & 1)
			draw(counters->timeline, &gpu->metrics[i], from, to, NAN);
	if (lost && from < to) {
		decoding_lost(counters->decoding, from,
			      MAX(1, (to - from + gpu->period / 2) / gpu->period) *
				      __builtin_popcount(gpu->drawn));
		timeline_warn(counters->timeline,
			      "samples of GPU counters were lost; unless the target that took them "
			      "ended, raise --counter-interval");
	}
	gpu->until = MAX(gpu->until, end);
}

static void add_sample(struct counters *counters, struct gpu *gpu, uint32_t metrics, uint64_t start,
		       uint64_t end, const double *values)
{
	uint64_t period = end - start, opened = timeline_info(counters->timeline)->start;

	/* CUPTI gave it twice, or a second process sampled the GPU too. */
	if (start + period / 2 < gpu->until || end <= gpu->until)
		return;
	if (!gpu->until && gpu->refused && start > MAX(gpu->refused, opened) + TIME_TO_START)
		explain_refusal(counters, gpu);
	gpu->period = period;
	gpu->drawn |= metrics;
	if (start > (gpu->until ? gpu->until + period / 2 : opened + 2 * period))
		leave_gap(counters, gpu, start, gpu->until != 0);
	for (int i = 0; i < GPU_COUNTERS_MAX; i++)
		if (gpu->drawn >> i & 1)
			draw(counters->timeline, &gpu->metrics[i], gpu->until ?: start, end,
			     metrics >> i & 1 ? *values++ : NAN);
	gpu->until = end;
}

static bool is_about(double value, double wanted)
{
	return fabs(value / wanted - 1) < 0.01;
}

static double since_earlier(const struct gpu_counters_batch *batch)
{
	return (double)(int64_t)(batch->read.ours - batch->earlier.ours);
}

/* A rate that is seen only once is a step of the wall clock. One that lasts is another clock. */
static void follow_clock(struct clock *clock, const struct gpu_counters_batch *batch)
{
	double rate =
		since_earlier(batch) / (double)(int64_t)(batch->read.cupti - batch->earlier.cupti);
	bool is_first = batch->flags & GPU_COUNTERS_FIRST;

	if (!is_first && batch->earlier.ours == clock->reading)
		return;
	/* CUPTI 13 may take up the wall clock only after it has started. */
	if (is_first && !(rate > 1 / MAX_RATE && rate < MAX_RATE))
		rate = 1;
	if (is_first || is_about(rate, clock->last_seen))
		clock->rate = is_about(rate, 1) ? 1 : rate;
	clock->last_seen = rate;
	clock->reading = batch->earlier.ours;
}

/* 0 if no sample of this batch can have that time. */
static uint64_t our_time(const struct gpu_counters_batch *batch, double rate, uint64_t time)
{
	double after_read = (double)(int64_t)(time - batch->read.cupti) * rate;

	if (rate > 0 && after_read <= MAX_LATENESS &&
	    after_read >= -since_earlier(batch) - MAX_EARLINESS &&
	    -after_read < (double)batch->read.ours && batch->read.ours < INT64_MAX / 2)
		return batch->read.ours + (int64_t)after_read;
	return 0;
}

static void decode_batch(struct counters *counters, struct gpu *gpu,
			 const struct gpu_counters_batch *batch, size_t size)
{
	size_t step = sizeof(struct gpu_counters_sample) +
		      __builtin_popcount(batch->metrics) * sizeof(double);
	/* The first sample has no start, and holds whatever was counted before. */
	size_t skipped = batch->flags & GPU_COUNTERS_FIRST ? step : 0;

	follow_clock(&gpu->clock, batch);
	for (size_t at = sizeof(*batch) + skipped; at + step <= size; at += step) {
		const struct gpu_counters_sample *sample = (const void *)((const char *)batch + at);
		uint64_t start = our_time(batch, gpu->clock.rate, sample->start);
		uint64_t end = our_time(batch, gpu->clock.rate, sample->end);

		if (start && start < end)
			add_sample(counters, gpu, batch->metrics, start, end, sample->values);
		else
			decoding_partial(counters->decoding,
					 "counter samples with impossible times were left out");
	}
	if (batch->flags & GPU_COUNTERS_CUT) {
		gpu->period = gpu->period ?: MAX(batch->interval_ns, NS_PER_US);
		gpu->drawn |= batch->metrics;
		leave_gap(counters, gpu, batch->read.ours, true);
	}
}

/* One thread writes these records, so they come in order. */
static void decode(void *self, const struct record_header *record, size_t size)
{
	struct counters *counters = self;
	const struct gpu_counters_metric *metric = (const void *)(record + 1);
	const struct gpu_counters_batch *batch = (const void *)(record + 1);
	size_t left = size - sizeof(*record);
	struct gpu *gpu = left >= sizeof(batch->gpu) ? find_gpu(counters, &batch->gpu) : NULL;

	if (gpu && record->kind == GPU_COUNTERS_HELD)
		gpu->refused = gpu->refused ?: record->time;
	else if (gpu && record->kind == GPU_COUNTERS_METRIC && left >= sizeof(*metric) &&
		 metric->index < GPU_COUNTERS_MAX)
		describe(counters, gpu, *metric);
	else if (gpu && record->kind == GPU_COUNTERS_BATCH && left >= sizeof(*batch) &&
		 !(batch->metrics & ~gpu->described))
		decode_batch(counters, gpu, batch, left);
	else
		decoding_malformed(counters->decoding);
}

static void finish_gpu(struct counters *counters, struct gpu *gpu)
{
	uint64_t end = timeline_info(counters->timeline)->end;

	if (!gpu->until && gpu->described)
		explain(counters, gpu, "gave no samples; record for longer");
	else if (!gpu->until && gpu->refused)
		explain_refusal(counters, gpu);
	else if (gpu->until + 2 * gpu->period < end)
		leave_gap(counters, gpu, end, false);
	for (struct metric *metric = gpu->metrics; metric < gpu->metrics + GPU_COUNTERS_MAX;
	     metric++)
		if (metric->row)
			row_set(counters->timeline, metric->row,
				FIELDS(field_uint("samples", metric->samples),
				       field_uint("measured_ns", metric->measured_ns)));
}

static void finish(void *self)
{
	struct counters *counters = self;
	size_t position = 0;

	for (struct gpu *gpu; (gpu = table_next(&counters->gpus, &position, NULL));)
		finish_gpu(counters, gpu);
	table_free(&counters->gpus);
	free(counters);
}

const struct decoder gpu_counters_decoder = { create, NULL, decode, finish };
