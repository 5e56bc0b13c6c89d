#include "agent/gpu_counters/sampler.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define HARDWARE_BUFFER_BYTES (32UL << 20)
/* Enough that one call usually takes all that is waiting. */
#define READING_ROOM_NS 400000000
#define MIN_SAMPLES 64
/* The agent's one thread has other work, so a backlog that takes longer is given up. */
#define LONGEST_READING_NS 2000000000

/* The tightest of a few, since the thread may be preempted in one. */
static struct gpu_counters_moment this_moment(void)
{
	struct gpu_counters_moment best = { 0 };
	uint64_t shortest = UINT64_MAX;

	for (int attempt = 0; attempt < 4; attempt++) {
		uint64_t before = agent_now(), theirs = 0;
		int result = pm.cuptiGetTimestamp(&theirs);
		uint64_t took = agent_now() - before;

		if (!result && took < shortest) {
			best = (struct gpu_counters_moment){ theirs, before + took / 2 };
			shortest = took;
		}
	}
	return best;
}

static int configure(struct sampler *sampler, uint64_t interval_ns)
{
	const struct plan *plan = sampler->plan;
	/* These can only count cycles of a clock that runs at 1 GHz or so. */
	bool lacks_timer = !strncmp(plan->chip, "TU", 2) || !strcmp(plan->chip, "GA100");
	CUpti_PmSampling_SetConfig_Params config = {
		.pPmSamplingObject = sampler->session,
		.configSize = plan->image_size,
		.pConfig = plan->image,
		.hardwareBufferSize = HARDWARE_BUFFER_BYTES,
		.samplingInterval = interval_ns,
		.triggerMode = lacks_timer ? CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL
					   : CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL,
		.hwBufferAppendMode = CUPTI_PM_SAMPLING_HARDWARE_BUFFER_APPEND_MODE_KEEP_OLDEST,
	};

	/* The last field came with 12.8, and the oldest records were kept before. */
	return pm.version < 1208 ? PM_CALL(cuptiPmSamplingSetConfig, config, triggerMode)
				 : PM_CALL(cuptiPmSamplingSetConfig, config, hwBufferAppendMode);
}

static int allocate_data(struct sampler *sampler, uint64_t interval_ns)
{
	CUpti_PmSampling_GetCounterDataSize_Params size = {
		.pPmSamplingObject = sampler->session,
		.pMetricNames = sampler->plan->names,
		.numMetrics = sampler->plan->count,
		.maxSamples = MAX(MIN_SAMPLES, READING_ROOM_NS / interval_ns),
	};
	int result = PM_CALL(cuptiPmSamplingGetCounterDataSize, size, counterDataSize);

	if (result)
		return result;
	sampler->data_size = size.counterDataSize;
	sampler->data = calloc(1, sampler->data_size);
	return sampler->data ? 0 : CUPTI_ERROR_OUT_OF_MEMORY;
}

static int empty_data(struct sampler *sampler)
{
	CUpti_PmSampling_CounterDataImage_Initialize_Params empty = {
		.pPmSamplingObject = sampler->session,
		.counterDataSize = sampler->data_size,
		.pCounterData = sampler->data,
	};

	return PM_CALL(cuptiPmSamplingCounterDataImageInitialize, empty, pCounterData);
}

int sampler_open(struct sampler *sampler, int device, struct plan *plan, uint64_t interval_ns)
{
	CUpti_PmSampling_Enable_Params enable = { .deviceIndex = device };
	int result = PM_CALL(cuptiPmSamplingEnable, enable, pPmSamplingObject);
	CUpti_PmSampling_Start_Params start = { .pPmSamplingObject = enable.pPmSamplingObject };

	if (result)
		return result;
	*sampler = (struct sampler){ .session = enable.pPmSamplingObject, .plan = plan };
	sampler->batch = (struct gpu_counters_batch){ .gpu = plan->metrics[0].gpu,
						      .read = this_moment(),
						      .interval_ns = interval_ns,
						      .metrics = plan->present,
						      .flags = GPU_COUNTERS_FIRST };
	result = configure(sampler, interval_ns) ?: allocate_data(sampler, interval_ns);
	result = result ?: empty_data(sampler);
	result = result ?: PM_CALL(cuptiPmSamplingStart, start, pPmSamplingObject);
	sampler->started = !result;
	return result;
}

/* A sample that CUPTI cannot make sense of goes as one with no times, for the decoder to judge. */
static void evaluate(struct sampler *sampler, size_t index, struct gpu_counters_sample *sample)
{
	CUpti_PmSampling_CounterData_GetSampleInfo_Params times = {
		.pPmSamplingObject = sampler->session,
		.pCounterDataImage = sampler->data,
		.counterDataImageSize = sampler->data_size,
		.sampleIndex = index,
	};
	CUpti_Profiler_Host_EvaluateToGpuValues_Params values = {
		.pHostObject = sampler->plan->evaluator,
		.pCounterDataImage = sampler->data,
		.counterDataImageSize = sampler->data_size,
		.rangeIndex = index,
		.ppMetricNames = sampler->plan->names,
		.numMetrics = sampler->plan->count,
		.pMetricValues = sample->values,
	};
	bool failed = PM_CALL(cuptiPmSamplingCounterDataGetSampleInfo, times, endTimestamp) ||
		      PM_CALL(cuptiProfilerHostEvaluateToGpuValues, values, pMetricValues);

	sample->start = failed ? 0 : times.startTimestamp;
	sample->end = failed ? 0 : times.endTimestamp;
}

/* One that finds no room leaves a gap in the times, which the decoder counts as lost. */
static void send_samples(struct sampler *sampler, size_t count)
{
	size_t step = sizeof(struct gpu_counters_sample) + sampler->plan->count * sizeof(double);
	_Alignas(8) char message[AGENT_MAX_MESSAGE];

	for (size_t index = 0; index < count;) {
		size_t size = sizeof(sampler->batch);

		memcpy(message, &sampler->batch, size);
		for (; index < count && size + step <= sizeof(message); size += step)
			evaluate(sampler, index++, (void *)(message + size));
		agent_send(SOURCE_ID_GPU_COUNTERS, GPU_COUNTERS_BATCH, message, size);
		sampler->batch.flags = 0;
	}
}

static int read_once(struct sampler *sampler, bool *more)
{
	CUpti_PmSampling_DecodeData_Params decode = { .pPmSamplingObject = sampler->session,
						      .pCounterDataImage = sampler->data,
						      .counterDataImageSize = sampler->data_size };
	CUpti_PmSampling_GetCounterDataInfo_Params info = {
		.pCounterDataImage = sampler->data,
		.counterDataImageSize = sampler->data_size,
	};
	int result = PM_CALL(cuptiPmSamplingDecodeData, decode, overflow);

	sampler->batch.read = this_moment();
	result = result ?: PM_CALL(cuptiPmSamplingGetCounterDataInfo, info, numCompletedSamples);
	if (result)
		return result;
	send_samples(sampler, info.numCompletedSamples);
	*more = decode.decodeStopReason == CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL;
	if (decode.overflow)
		return SAMPLER_OVERFLOW;
	return info.numCompletedSamples ? empty_data(sampler) : 0;
}

int sampler_read(struct sampler *sampler)
{
	uint64_t limit = agent_now() + LONGEST_READING_NS;
	bool more = true;
	int result = 0;

	sampler->batch.earlier = sampler->batch.read;
	while (!result && more)
		result = agent_now() < limit ? read_once(sampler, &more) : SAMPLER_OVERFLOW;
	if (result) {
		sampler->batch.flags |= GPU_COUNTERS_CUT;
		agent_send(SOURCE_ID_GPU_COUNTERS, GPU_COUNTERS_BATCH, &sampler->batch,
			   sizeof(sampler->batch));
	}
	return result;
}

void sampler_close(struct sampler *sampler)
{
	CUpti_PmSampling_Stop_Params stop = { .pPmSamplingObject = sampler->session };
	CUpti_PmSampling_Disable_Params disable = { .pPmSamplingObject = sampler->session };

	if (sampler->started)
		pm.cuptiPmSamplingStop(SIZED(stop, pPmSamplingObject));
	if (sampler->session)
		pm.cuptiPmSamplingDisable(SIZED(disable, pPmSamplingObject));
	free(sampler->data);
	*sampler = (struct sampler){ 0 };
}
