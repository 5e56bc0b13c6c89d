/* The host's half of PM sampling. Values follow from the work that the simulated GPU was given. */
#include "pm.h"

#ifdef HAS_PM_SAMPLING
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define ANY_OTHER_METRIC 42

static void *nvidias(const char *function)
{
	static void *library;
	void *evaluator = dlopen("libnvperf_host.so", RTLD_LAZY | RTLD_NOLOAD);
	char path[PATH_MAX];
	struct link_map *map;

	if (!evaluator || dlinfo(evaluator, RTLD_DI_LINKMAP, &map) || !realpath(map->l_name, path))
		sim_breach("%s: libnvperf_host.so is not loaded", function);
	sprintf(strrchr(path, '/'), "/libcupti.so.%d", CUDA_VERSION / 1000);
	library = library ?: dlopen(path, RTLD_LAZY | RTLD_DEEPBIND);
	if (!library)
		sim_breach("%s", dlerror());
	return dlsym(library, function);
}

#define LEFT_TO_NVIDIA(name)                                                        \
	CUptiResult cuptiProfilerHost##name(CUpti_Profiler_Host_##name##_Params *p) \
	{                                                                           \
		return ((typeof(&cuptiProfilerHost##name))nvidias(__func__))(p);    \
	}

LEFT_TO_NVIDIA(Deinitialize)
LEFT_TO_NVIDIA(GetMetricProperties)
LEFT_TO_NVIDIA(ConfigAddMetrics)
LEFT_TO_NVIDIA(GetConfigImageSize)
LEFT_TO_NVIDIA(GetConfigImage)
LEFT_TO_NVIDIA(GetNumOfPasses)

/* Without the image of what is available, which only a GPU can make, it assumes a whole chip. */
CUptiResult cuptiProfilerHostInitialize(CUpti_Profiler_Host_Initialize_Params *p)
{
	const uint8_t *availability = p->pCounterAvailabilityImage;

	if (availability && strcmp((const char *)availability, p->pChipName) != 0)
		sim_breach("%s: not the chip's counter availability image", __func__);
	p->pCounterAvailabilityImage = NULL;

	CUptiResult result = ((typeof(&cuptiProfilerHostInitialize))nvidias(__func__))(p);

	p->pCounterAvailabilityImage = availability;
	return result;
}

struct tally {
	uint32_t device;
	const struct pm_sample *sample;
	double busy_ns, read, written, from_host, to_host;
};

static void count_work(const struct sim_work *work, void *context)
{
	struct tally *tally = context;
	uint64_t from = MAX(work->start, tally->sample->start);
	uint64_t to = MIN(work->end, tally->sample->end);

	if (work->device != tally->device || from >= to)
		return;

	double bytes = (double)work->bytes * (to - from) / work->duration;

	if (work->kind == SIM_KERNEL)
		tally->busy_ns += to - from;
	else
		*(work->to == SIM_DEVICE ? &tally->written : &tally->to_host) += bytes;
	if (work->kind == SIM_COPY)
		*(work->from == SIM_DEVICE ? &tally->read : &tally->from_host) += bytes;
}

static double value_of(const char *metric, const struct tally *tally)
{
	bool reads = strstr(metric, "read");

	/* The first has no start, and holds whatever the counters held. */
	if (!tally->sample->start)
		return 1e15;
	if (strstr(metric, "sm__cycles_active"))
		return 100 * tally->busy_ns / (tally->sample->end - tally->sample->start);
	if (strstr(metric, "dram__bytes_"))
		return reads ? tally->read : tally->written;
	if (strstr(metric, "pcie__"))
		return reads ? tally->from_host : tally->to_host;
	return ANY_OTHER_METRIC;
}

CUptiResult cuptiProfilerHostEvaluateToGpuValues(CUpti_Profiler_Host_EvaluateToGpuValues_Params *p)
{
	PM_ENTER(CUpti_Profiler_Host_EvaluateToGpuValues_Params);

	const struct pm_image *image = pm_image_at(p->pCounterDataImage, p->counterDataImageSize);

	if (!p->pHostObject || p->rangeIndex >= image->count)
		sim_breach("%s: no host object, or no such sample", __func__);

	struct tally tally = { image->device, &image->samples[p->rangeIndex] };

	sim_visit_recent_work(count_work, &tally);
	for (size_t i = 0; i < p->numMetrics; i++)
		p->pMetricValues[i] = value_of(p->ppMetricNames[i], &tally);
	return CUPTI_SUCCESS;
}
#endif
