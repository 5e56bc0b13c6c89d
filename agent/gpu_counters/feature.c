/*
 * --gpu-counters: samples each GPU from when the process is seen to use it. A GPU has one set of
 * counters, so of several targets the first gets it, and the others wait to take over.
 */
#include <ctype.h>
#include <stdlib.h>

#include "agent/cupti/sharing.h"
#include "agent/features.h"
#include "agent/gpu_counters/sampler.h"
#include "gpu/counters/settings.h"

#define LOOK_INTERVAL_NS 50000000
#define READ_INTERVAL_NS 200000000
#define RETRY_INTERVAL_NS 1000000000

enum gpu_state {
	UNUSED,
	WAITING,
	SAMPLING,
	GIVEN_UP,
};

struct gpu {
	int device;
	struct gpu_address address;
	enum gpu_state state;
	uint64_t due;
	bool described, said_held;
	struct plan plan;
	struct sampler sampler;
};

static struct {
	struct gpu *gpus;
	int count;
	struct gpu_counters_settings settings;
} counters;

#define for_each_gpu(gpu) \
	for (struct gpu * (gpu) = counters.gpus; (gpu) < counters.gpus + counters.count; (gpu)++)

/* A context that is not the primary one cannot be seen, but with one GPU there is no doubt. */
static bool is_in_use(const struct gpu *gpu)
{
	unsigned flags;
	int active = 0;

	return counters.count == 1 ||
	       (!pm.cuDevicePrimaryCtxGetState(gpu->device, &flags, &active) && active);
}

static void close_after(struct gpu *gpu, int result)
{
	bool is_held = result == CUPTI_ERROR_HARDWARE_BUSY;
	bool is_programs = result == CUPTI_ERROR_INVALID_OPERATION && !gpu->sampler.session;

	if (is_programs)
		sharing_note_other_user();
	if (is_held && !gpu->said_held)
		gpu->said_held = agent_send(SOURCE_ID_GPU_COUNTERS, GPU_COUNTERS_HELD,
					    &gpu->address, sizeof(gpu->address));
	else if (is_programs)
		pm_refuse(&gpu->address, "the process samples them itself; wait until it stops");
	else if (!is_held)
		pm_explain(&gpu->address, result);
	sampler_close(&gpu->sampler);
	gpu->state = is_held ? WAITING : GIVEN_UP;
	/* Uneven, or two processes that were in each other's way would be so again. */
	gpu->due = agent_now() + RETRY_INTERVAL_NS / 2 + agent_now() * 7919 % RETRY_INTERVAL_NS;
}

static void begin(struct gpu *gpu)
{
	int result = gpu->plan.image ? 0
				     : plan_make(&gpu->plan, gpu->device, &gpu->address,
						 counters.settings.metrics);

	if (result)
		plan_free(&gpu->plan);
	else
		result = sampler_open(&gpu->sampler, gpu->device, &gpu->plan,
				      counters.settings.interval_ns);
	if (result) {
		close_after(gpu, result);
		return;
	}
	for (size_t i = 0; !gpu->described && i < gpu->plan.count; i++)
		agent_send(SOURCE_ID_GPU_COUNTERS, GPU_COUNTERS_METRIC, &gpu->plan.metrics[i],
			   sizeof(gpu->plan.metrics[i]));
	gpu->described = true;
	gpu->state = SAMPLING;
	gpu->due = agent_now() + READ_INTERVAL_NS;
}

static void read_gpu(struct gpu *gpu)
{
	int result = sampler_read(&gpu->sampler);

	gpu->due = agent_now() + READ_INTERVAL_NS;
	if (result == SAMPLER_OVERFLOW) {
		agent_say(SOURCE_ID_GPU_COUNTERS, AGENT_LIMITED,
			  "counter samples of GPU %s came faster than they could be read; raise "
			  "--counter-interval",
			  gpu->address.text);
		sampler_close(&gpu->sampler);
		gpu->state = WAITING;
		gpu->due = 0;
	} else if (result) {
		close_after(gpu, result);
	}
}

static void tick(void)
{
	for_each_gpu(gpu) {
		if (gpu->state == GIVEN_UP || agent_now() < gpu->due)
			continue;
		if (gpu->state == SAMPLING)
			read_gpu(gpu);
		else if (is_in_use(gpu))
			begin(gpu);
		else
			gpu->due = agent_now() + LOOK_INTERVAL_NS;
	}
}

static int count_in(enum gpu_state state)
{
	int count = 0;

	for_each_gpu(gpu)
		count += gpu->state == state;
	return count;
}

/* Before the sampling stops: a buffer that has wrapped cannot be read after that. */
static void flush(void)
{
	for_each_gpu(gpu)
		if (gpu->state == SAMPLING)
			read_gpu(gpu);
	if (count_in(UNUSED) == counters.count)
		agent_say(SOURCE_ID_GPU_COUNTERS, AGENT_NOTE,
			  "a target had no primary context, so no GPU was sampled for it");
}

/* Never cuptiProfilerDeInitialize: in CUPTI 12 that finalizes, under the target's threads. */
static void stop(bool exiting)
{
	for_each_gpu(gpu) {
		sampler_close(&gpu->sampler);
		plan_free(&gpu->plan);
	}
	free(counters.gpus);
	counters.gpus = NULL;
	counters.count = 0;
	cupti_release();
}

static int list_gpus(int count)
{
	counters.gpus = calloc(count, sizeof(*counters.gpus));
	if (!counters.gpus)
		return pm_refuse(NULL, "the process is out of memory");
	counters.count = count;
	for_each_gpu(gpu) {
		gpu->device = (int)(gpu - counters.gpus);
		pm.cuDeviceGetPCIBusId(gpu->address.text, sizeof(gpu->address.text), gpu->device);
		for (char *at = gpu->address.text; *at; at++)
			*at = (char)tolower((unsigned char)*at);
	}
	return 0;
}

static bool start(const void *settings, size_t size)
{
	CUpti_Profiler_Initialize_Params initialize = { 0 };

	counters.settings = *(const struct gpu_counters_settings *)settings;

	const struct cupti_library *library =
		cupti_acquire(SOURCE_ID_GPU_COUNTERS, &counters.settings.search);

	if (!library)
		return false;

	int result = pm_look_up(library) ? list_gpus(library->device_count) : PM_EXPLAINED;

	result = result ?: PM_CALL(cuptiProfilerInitialize, initialize, pPriv);
	if (result)
		pm_explain(NULL, result);
	else
		tick();
	/* GPUs that it does not use yet would most likely be refused for the same reason. */
	if (!result && (!count_in(GIVEN_UP) || count_in(SAMPLING) || count_in(WAITING)))
		return true;
	stop(false);
	return false;
}

/* The parent's session is not the child's to end. */
static void forked(void)
{
	counters.gpus = NULL;
	counters.count = 0;
}

const struct feature gpu_counters_feature = {
	SOURCE_ID_GPU_COUNTERS, start, tick, flush, stop, forked
};
