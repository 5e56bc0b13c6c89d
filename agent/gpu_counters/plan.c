#include "agent/gpu_counters/plan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int check_support(int device, const struct gpu_address *gpu)
{
	CUpti_Profiler_DeviceSupported_Params support = { .cuDevice = device,
							  .api = CUPTI_PROFILER_PM_SAMPLING };
	int result = PM_CALL(cuptiProfilerDeviceSupported, support, api);

	if (result || support.isSupported == CUPTI_PROFILER_CONFIGURATION_SUPPORTED)
		return result;
	if (support.architecture == CUPTI_PROFILER_CONFIGURATION_UNSUPPORTED)
		return pm_refuse(gpu, "it is too old for sampling; that takes Turing or later");
	if (support.vGpu == CUPTI_PROFILER_CONFIGURATION_UNSUPPORTED ||
	    support.vGpu == CUPTI_PROFILER_CONFIGURATION_DISABLED)
		return CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED;
	if (support.confidentialCompute == CUPTI_PROFILER_CONFIGURATION_UNSUPPORTED)
		return CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED;
	return pm_refuse(gpu, "CUPTI cannot sample it as it is set up; use a whole GPU, without "
			      "MIG or SLI");
}

/*
 * This may fail while another samples the GPU. The plan then assumes a whole chip, and it is left
 * to the start of the sampling to say what is in the way.
 */
static uint8_t *available_counters(int device)
{
	CUpti_PmSampling_GetCounterAvailability_Params query = { .deviceIndex = device };

	if (PM_CALL(cuptiPmSamplingGetCounterAvailability, query, pCounterAvailabilityImage))
		return NULL;

	uint8_t *image = query.pCounterAvailabilityImage =
		calloc(1, query.counterAvailabilityImageSize);

	if (!PM_CALL(cuptiPmSamplingGetCounterAvailability, query, pCounterAvailabilityImage))
		return image;
	free(image);
	return NULL;
}

static int identify(struct plan *plan, int device)
{
	CUpti_Device_GetChipName_Params chip = { .deviceIndex = device };
	int result = PM_CALL(cuptiDeviceGetChipName, chip, pChipName);

	if (result)
		return result;
	plan->availability = available_counters(device);
	plan->chip = chip.pChipName ? strdup(chip.pChipName) : NULL;
	return plan->chip ? 0 : CUPTI_ERROR_OUT_OF_MEMORY;
}

static void close_evaluator(struct plan *plan)
{
	CUpti_Profiler_Host_Deinitialize_Params end = { .pHostObject = plan->evaluator };

	if (plan->evaluator)
		pm.cuptiProfilerHostDeinitialize(SIZED(end, pHostObject));
	plan->evaluator = NULL;
}

/* A metric cannot be taken out of an evaluator, so each trial has a new one. */
static int new_evaluator(struct plan *plan)
{
	CUpti_Profiler_Host_Initialize_Params begin = {
		.profilerType = CUPTI_PROFILER_TYPE_PM_SAMPLING,
		.pChipName = plan->chip,
		.pCounterAvailabilityImage = plan->availability,
	};

	close_evaluator(plan);

	int result = PM_CALL(cuptiProfilerHostInitialize, begin, pHostObject);

	plan->evaluator = result ? NULL : begin.pHostObject;
	/* That is how CUPTI 12 says it. */
	return result == CUPTI_ERROR_INVALID_PARAMETER ? CUPTI_ERROR_INVALID_CHIP_NAME : result;
}

static int add_metrics(struct plan *plan, const char **names, size_t count)
{
	CUpti_Profiler_Host_ConfigAddMetrics_Params add = { .pHostObject = plan->evaluator,
							    .ppMetricNames = names,
							    .numMetrics = count };

	return PM_CALL(cuptiProfilerHostConfigAddMetrics, add, numMetrics);
}

/* Adds it to the plan if the chip has it. */
static int try_metric(struct plan *plan, const struct gpu_counters_metric *candidate)
{
	struct gpu_counters_metric *metric = &plan->metrics[plan->count];
	int result = new_evaluator(plan);
	CUpti_Profiler_Host_GetMetricProperties_Params about = { .pHostObject = plan->evaluator,
								 .pMetricName = metric->name };

	*metric = *candidate;
	plan->names[plan->count] = metric->name;
	if (result || add_metrics(plan, &plan->names[plan->count], 1))
		return result;
	if (!PM_CALL(cuptiProfilerHostGetMetricProperties, about, metricType) && about.pDimUnit)
		snprintf(metric->unit, sizeof(metric->unit), "%s", about.pDimUnit);
	plan->present |= 1U << metric->index;
	plan->count++;
	return 0;
}

static int choose(struct plan *plan, struct gpu_counters_metric *metric, const char *line)
{
	int label = (int)strcspn(line, "=\n"), result = 0;
	bool is_short = line[label] == '=';
	const char *name = is_short ? line + label + 1 : line;
	size_t before = plan->count;

	snprintf(metric->label, sizeof(metric->label), "%.*s", label, line);
	do {
		int length = (int)strcspn(name, "|\n");

		snprintf(metric->name, sizeof(metric->name), "%.*s", length, name);
		result = try_metric(plan, metric);
		name += length;
	} while (!result && plan->count == before && *name++ == '|');
	if (result || plan->count > before)
		return result;
	if (!is_short)
		return pm_refuse(&metric->gpu,
				 "the %s has no metric '%s'; list them with 'ncu "
				 "--query-metrics-collection pmsampling'",
				 plan->chip, metric->name);
	agent_say(SOURCE_ID_GPU_COUNTERS, AGENT_NOTE, "the %s has no counter for %s", plan->chip,
		  metric->label);
	return 0;
}

static int schedule(struct plan *plan, const struct gpu_address *gpu)
{
	int result = new_evaluator(plan) ?: add_metrics(plan, plan->names, plan->count);
	CUpti_Profiler_Host_GetConfigImageSize_Params size = { .pHostObject = plan->evaluator };

	result = result ?: PM_CALL(cuptiProfilerHostGetConfigImageSize, size, configImageSize);
	if (result)
		return result;
	plan->image_size = size.configImageSize;
	plan->image = calloc(1, plan->image_size);
	if (!plan->image)
		return CUPTI_ERROR_OUT_OF_MEMORY;

	CUpti_Profiler_Host_GetConfigImage_Params image = { .pHostObject = plan->evaluator,
							    .configImageSize = plan->image_size,
							    .pConfigImage = plan->image };
	CUpti_Profiler_Host_GetNumOfPasses_Params passes = { .configImageSize = plan->image_size,
							     .pConfigImage = plan->image };

	result = PM_CALL(cuptiProfilerHostGetConfigImage, image, pConfigImage)
			 ?: PM_CALL(cuptiProfilerHostGetNumOfPasses, passes, numOfPasses);
	if (!result && passes.numOfPasses != 1)
		return pm_refuse(gpu,
				 "these take %zu passes on the %s, and sampling has only one; ask "
				 "for fewer, or for metrics with 'realtime' in their names",
				 passes.numOfPasses, plan->chip);
	return result;
}

int plan_make(struct plan *plan, int device, const struct gpu_address *gpu, const char *wanted)
{
	struct gpu_counters_metric metric = { *gpu };
	int result = check_support(device, gpu) ?: identify(plan, device);

	for (const char *line = wanted; !result && *line; line = strchr(line, '\n') + 1) {
		result = choose(plan, &metric, line);
		metric.index++;
	}
	if (!result && !plan->count)
		return pm_refuse(gpu, "the %s has none of those; ask for others", plan->chip);
	return result ?: schedule(plan, gpu);
}

void plan_free(struct plan *plan)
{
	close_evaluator(plan);
	free((void *)plan->chip);
	free(plan->availability);
	free(plan->image);
	memset(plan, 0, sizeof(*plan));
}
