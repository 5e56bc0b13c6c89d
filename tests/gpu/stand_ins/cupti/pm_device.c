/* The GPU's half of PM sampling. */
#include "pm.h"

#ifdef HAS_PM_SAMPLING
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAGIC 0x706d696d616765
#define AVAILABILITY_BYTES 64
#define SYSCLK_GHZ 1.25

enum stage {
	DISABLED,
	ENABLED,
	CONFIGURED,
	STARTED,
};

static struct CUpti_PmSampling_Object {
	enum stage stage;
	const uint8_t *config;
	uint8_t *config_copy;
	size_t config_size;
	uint64_t period, began, next;
	bool overflowed;
} sessions[SIM_MAX_DEVICES];

static pid_t initialised_by;
static _Atomic long samples_given, overflows_due;

static const char *text_setting(const char *variable, const char *fallback)
{
	return getenv(variable) ?: fallback;
}

CUptiResult pm_enter(const char *function, size_t size, size_t wanted_size, const void *reserved)
{
	const char *fails = text_setting("SIM_PM_FAILS", "");
	size_t length = strlen(function);

	if (size != wanted_size || reserved)
		sim_breach("%s: structSize is %zu, not %zu, or pPriv is set", function, size,
			   wanted_size);
	tool_check_caller(function);
	if (!initialised_by || !tool_is_attached())
		sim_breach("%s: before cuptiProfilerInitialize, or after cuptiFinalize", function);
	return !strncmp(fails, function, length) && fails[length] == ':' ? atoi(fails + length + 1)
									 : CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params *p)
{
	if (!sim_initialised())
		sim_breach("%s: before cuInit", __func__);

	CUptiResult result = tool_attach(__func__);

	if (result)
		return result;
	initialised_by = getpid();
	PM_ENTER(CUpti_Profiler_Initialize_Params);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerDeviceSupported(CUpti_Profiler_DeviceSupported_Params *p)
{
	const char *obstacle = text_setting("SIM_PM_UNSUPPORTED", "");

	PM_ENTER(CUpti_Profiler_DeviceSupported_Params);
#define JUDGE(field)                                                                 \
	p->field = strcmp(obstacle, #field) ? CUPTI_PROFILER_CONFIGURATION_SUPPORTED \
					    : CUPTI_PROFILER_CONFIGURATION_UNSUPPORTED
	JUDGE(architecture);
	JUDGE(vGpu);
	JUDGE(confidentialCompute);
	p->isSupported = *obstacle || p->api != CUPTI_PROFILER_PM_SAMPLING
				 ? CUPTI_PROFILER_CONFIGURATION_UNSUPPORTED
				 : CUPTI_PROFILER_CONFIGURATION_SUPPORTED;
	return CUPTI_SUCCESS;
}

static const char *chip(void)
{
	return text_setting("SIM_CHIP", "GH100");
}

CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params *p)
{
	PM_ENTER(CUpti_Device_GetChipName_Params);
	p->pChipName = chip();
	return CUPTI_SUCCESS;
}

/* Such a lock ends with its process, and is not passed on by fork. */
static int lock_file(void)
{
	static int fd = -1;

	if (fd < 0 && getenv("SIM_PM_LOCKS"))
		fd = open(getenv("SIM_PM_LOCKS"), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
	return fd;
}

static bool set_lock(size_t device, short type)
{
	struct flock lock = { .l_type = type, .l_start = device, .l_len = 1 };

	return lock_file() < 0 || fcntl(lock_file(), F_SETLK, &lock) == 0;
}

static bool is_held_elsewhere(size_t device)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = device, .l_len = 1 };

	return fcntl(lock_file(), F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

CUptiResult cuptiPmSamplingGetCounterAvailability(CUpti_PmSampling_GetCounterAvailability_Params *p)
{
	PM_ENTER(CUpti_PmSampling_GetCounterAvailability_Params);
	if (is_held_elsewhere(p->deviceIndex))
		return CUPTI_ERROR_UNKNOWN;
	if (!p->pCounterAvailabilityImage)
		p->counterAvailabilityImageSize = AVAILABILITY_BYTES;
	else if (p->counterAvailabilityImageSize < AVAILABILITY_BYTES)
		return CUPTI_ERROR_INVALID_PARAMETER;
	else
		strncpy((char *)p->pCounterAvailabilityImage, chip(), AVAILABILITY_BYTES - 1);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingEnable(CUpti_PmSampling_Enable_Params *p)
{
	PM_ENTER(CUpti_PmSampling_Enable_Params);
	if (p->deviceIndex >= (size_t)sim_device_count())
		return CUPTI_ERROR_INVALID_PARAMETER;
	if (sessions[p->deviceIndex].stage)
		return CUPTI_ERROR_INVALID_OPERATION;
	if (!set_lock(p->deviceIndex, F_WRLCK))
		return CUPTI_ERROR_HARDWARE_BUSY;
	p->pPmSamplingObject = &sessions[p->deviceIndex];
	*p->pPmSamplingObject = (CUpti_PmSampling_Object){ ENABLED };
	return CUPTI_SUCCESS;
}

/* The real one keeps the pointer to the configuration, and reads it later. */
static CUpti_PmSampling_Object *checked(const char *function, CUpti_PmSampling_Object *session,
					enum stage least, enum stage most)
{
	if (session < sessions || session >= sessions + SIM_MAX_DEVICES || session->stage < least ||
	    session->stage > most)
		sim_breach("%s: out of order", function);
	if (session->config && memcmp(session->config, session->config_copy, session->config_size))
		sim_breach("%s: the config image was freed or changed", function);
	return session;
}

#define SESSION(least, most) checked(__func__, p->pPmSamplingObject, least, most)

CUptiResult cuptiPmSamplingSetConfig(CUpti_PmSampling_SetConfig_Params *p)
{
	PM_ENTER(CUpti_PmSampling_SetConfig_Params);

	CUpti_PmSampling_Object *session = SESSION(ENABLED, ENABLED);
	bool by_time = p->triggerMode == CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL;
	CUpti_Profiler_Host_GetNumOfPasses_Params passes = {
		CUpti_Profiler_Host_GetNumOfPasses_Params_STRUCT_SIZE,
		.configImageSize = p->configSize, .pConfigImage = (uint8_t *)p->pConfig
	};

	if (!p->hardwareBufferSize || !p->samplingInterval ||
	    cuptiProfilerHostGetNumOfPasses(&passes))
		return CUPTI_ERROR_INVALID_PARAMETER;
	if (passes.numOfPasses != 1 ||
	    (by_time && (!strncmp(chip(), "TU", 2) || !strcmp(chip(), "GA100"))))
		return CUPTI_ERROR_NOT_SUPPORTED;
	*session = (CUpti_PmSampling_Object){
		CONFIGURED, p->pConfig, memcpy(malloc(p->configSize), p->pConfig, p->configSize),
		p->configSize, p->samplingInterval / (by_time ? 1 : SYSCLK_GHZ)
	};
	return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingGetCounterDataSize(CUpti_PmSampling_GetCounterDataSize_Params *p)
{
	PM_ENTER(CUpti_PmSampling_GetCounterDataSize_Params);
	SESSION(CONFIGURED, STARTED);
	if (!p->numMetrics || !p->maxSamples)
		return CUPTI_ERROR_INVALID_PARAMETER;
	p->counterDataSize = sizeof(struct pm_image) + p->maxSamples * sizeof(struct pm_sample);
	return CUPTI_SUCCESS;
}

CUptiResult
cuptiPmSamplingCounterDataImageInitialize(CUpti_PmSampling_CounterDataImage_Initialize_Params *p)
{
	PM_ENTER(CUpti_PmSampling_CounterDataImage_Initialize_Params);
	*(struct pm_image *)p->pCounterData =
		(struct pm_image){ MAGIC, SESSION(CONFIGURED, STARTED) - sessions,
				   (p->counterDataSize - sizeof(struct pm_image)) /
					   sizeof(struct pm_sample) };
	return CUPTI_SUCCESS;
}

const struct pm_image *pm_image_at(const uint8_t *data, size_t size)
{
	const struct pm_image *image = (const void *)data;

	if (!image || image->magic != MAGIC ||
	    size != sizeof(*image) + image->capacity * sizeof(*image->samples))
		sim_breach("the counter data image is not initialised, or has another size");
	return image;
}

CUptiResult cuptiPmSamplingStart(CUpti_PmSampling_Start_Params *p)
{
	PM_ENTER(CUpti_PmSampling_Start_Params);

	CUpti_PmSampling_Object *session = SESSION(CONFIGURED, CONFIGURED);

	session->stage = STARTED;
	session->next = session->began = sim_now();
	return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingStop(CUpti_PmSampling_Stop_Params *p)
{
	PM_ENTER(CUpti_PmSampling_Stop_Params);
	SESSION(STARTED, STARTED)->stage = CONFIGURED;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingDisable(CUpti_PmSampling_Disable_Params *p)
{
	PM_ENTER(CUpti_PmSampling_Disable_Params);

	CUpti_PmSampling_Object *session = SESSION(ENABLED, CONFIGURED);

	free(session->config_copy);
	*session = (CUpti_PmSampling_Object){ DISABLED };
	set_lock(session - sessions, F_UNLCK);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingDecodeData(CUpti_PmSampling_DecodeData_Params *p)
{
	PM_ENTER(CUpti_PmSampling_DecodeData_Params);

	CUpti_PmSampling_Object *session = SESSION(CONFIGURED, STARTED);
	struct pm_image *image = (void *)pm_image_at(p->pCounterDataImage, p->counterDataImageSize);
	uint64_t now = sim_now();

	clock_settle();
	if (overflows_due) {
		overflows_due--;
		session->overflowed = true;
	}
	p->overflow = session->overflowed;
	if (session->overflowed)
		return CUPTI_ERROR_OUT_OF_MEMORY;
	for (; session->next <= now && image->count < image->capacity; samples_given++) {
		uint64_t end = session->next,
			 start = end == session->began ? 0 : end - session->period;

		image->samples[image->count++] =
			(struct pm_sample){ start, end, start ? clock_stamp(start) : 0,
					    clock_stamp(end) };
		session->next += session->period;
	}
	p->decodeStopReason = session->next <= now
				      ? CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL
				      : CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingGetCounterDataInfo(CUpti_PmSampling_GetCounterDataInfo_Params *p)
{
	PM_ENTER(CUpti_PmSampling_GetCounterDataInfo_Params);

	const struct pm_image *image = pm_image_at(p->pCounterDataImage, p->counterDataImageSize);

	p->numTotalSamples = image->capacity;
	p->numPopulatedSamples = p->numCompletedSamples = image->count;
	return CUPTI_SUCCESS;
}

CUptiResult
cuptiPmSamplingCounterDataGetSampleInfo(CUpti_PmSampling_CounterData_GetSampleInfo_Params *p)
{
	PM_ENTER(CUpti_PmSampling_CounterData_GetSampleInfo_Params);
	SESSION(CONFIGURED, STARTED);

	const struct pm_image *image = pm_image_at(p->pCounterDataImage, p->counterDataImageSize);

	if (p->sampleIndex >= image->count)
		return CUPTI_ERROR_INVALID_PARAMETER;
	p->startTimestamp = image->samples[p->sampleIndex].shown_start;
	p->endTimestamp = image->samples[p->sampleIndex].shown_end;
	return CUPTI_SUCCESS;
}

/* For the job's "call". */

long sim_cupti_pm_sessions(long unused)
{
	long count = 0;

	for (int device = 0; device < SIM_MAX_DEVICES; device++)
		count += sessions[device].stage != DISABLED;
	return count;
}

long sim_cupti_pm_samples(long unused)
{
	return samples_given;
}

/* The hardware buffer will be found to have overflowed this often. Returns how often is left. */
long sim_cupti_pm_overflow(long times)
{
	overflows_due += times;
	return overflows_due;
}

/* The job takes the device's counters for itself. */
long sim_cupti_pm_take(long device)
{
	sessions[device].stage = ENABLED;
	return 0;
}

__attribute__((destructor)) static void check_at_exit(void)
{
	for (int device = 0; device < SIM_MAX_DEVICES; device++)
		if (initialised_by == getpid() && sessions[device].stage == STARTED)
			sim_breach("the library is torn down while it samples");
}
#endif
