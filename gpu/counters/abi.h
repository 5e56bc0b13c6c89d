/*
 * CUPTI's PM sampling. A struct that ends in `rest` has another size in some toolkit. CUPTI
 * tells by structSize which one it was given.
 *
 * Checked against: cupti_pmsampling.h cupti_profiler_host.h cupti_profiler_target.h cupti_target.h
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
	CUPTI_ERROR_INVALID_PARAMETER = 1,
	CUPTI_ERROR_INVALID_OPERATION = 7,
	CUPTI_ERROR_OUT_OF_MEMORY = 8,
	CUPTI_ERROR_HARDWARE_BUSY = 26,
	CUPTI_ERROR_NOT_SUPPORTED = 27,
	CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED = 33,
	CUPTI_ERROR_OLD_PROFILER_API_INITIALIZED = 36,
	CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES = 40,
	CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED = 41,
	CUPTI_ERROR_MIG_DEVICE_NOT_SUPPORTED = 43,
	CUPTI_ERROR_INVALID_CHIP_NAME = 46,
};

enum {
	CUPTI_PROFILER_TYPE_PM_SAMPLING = 1,
	CUPTI_PROFILER_PM_SAMPLING = 3,
	CUPTI_PROFILER_CONFIGURATION_UNSUPPORTED = 1,
	CUPTI_PROFILER_CONFIGURATION_DISABLED = 2,
	CUPTI_PROFILER_CONFIGURATION_SUPPORTED = 3,
	CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL = 0,
	CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL = 1,
	CUPTI_PM_SAMPLING_HARDWARE_BUFFER_APPEND_MODE_KEEP_OLDEST = 0,
	CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL = 1,
};

typedef struct {
	size_t structSize;
	void *pPriv;
} CUpti_Profiler_Initialize_Params;
int cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	int cuDevice;
	int isSupported, architecture, sli, vGpu, confidentialCompute, cmp, wsl;
	int api;
	char rest[];
} CUpti_Profiler_DeviceSupported_Params;
int cuptiProfilerDeviceSupported(CUpti_Profiler_DeviceSupported_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	size_t deviceIndex;
	const char *pChipName;
} CUpti_Device_GetChipName_Params;
int cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	int profilerType;
	const char *pChipName;
	const uint8_t *pCounterAvailabilityImage;
	void *pHostObject;
	char rest[];
} CUpti_Profiler_Host_Initialize_Params;
int cuptiProfilerHostInitialize(CUpti_Profiler_Host_Initialize_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	void *pHostObject;
} CUpti_Profiler_Host_Deinitialize_Params;
int cuptiProfilerHostDeinitialize(CUpti_Profiler_Host_Deinitialize_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	void *pHostObject;
	const char *pMetricName, *pDescription, *pHwUnit, *pDimUnit;
	int metricType;
	char rest[];
} CUpti_Profiler_Host_GetMetricProperties_Params;
int cuptiProfilerHostGetMetricProperties(
	CUpti_Profiler_Host_GetMetricProperties_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	void *pHostObject;
	const char **ppMetricNames;
	size_t numMetrics;
} CUpti_Profiler_Host_ConfigAddMetrics_Params;
int cuptiProfilerHostConfigAddMetrics(CUpti_Profiler_Host_ConfigAddMetrics_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	void *pHostObject;
	size_t configImageSize;
} CUpti_Profiler_Host_GetConfigImageSize_Params;
int cuptiProfilerHostGetConfigImageSize(CUpti_Profiler_Host_GetConfigImageSize_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	void *pHostObject;
	size_t configImageSize;
	uint8_t *pConfigImage;
} CUpti_Profiler_Host_GetConfigImage_Params;
int cuptiProfilerHostGetConfigImage(CUpti_Profiler_Host_GetConfigImage_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	size_t configImageSize;
	uint8_t *pConfigImage;
	size_t numOfPasses;
} CUpti_Profiler_Host_GetNumOfPasses_Params;
int cuptiProfilerHostGetNumOfPasses(CUpti_Profiler_Host_GetNumOfPasses_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	void *pHostObject;
	const uint8_t *pCounterDataImage;
	size_t counterDataImageSize;
	size_t rangeIndex;
	const char **ppMetricNames;
	size_t numMetrics;
	double *pMetricValues;
} CUpti_Profiler_Host_EvaluateToGpuValues_Params;
int cuptiProfilerHostEvaluateToGpuValues(
	CUpti_Profiler_Host_EvaluateToGpuValues_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	size_t deviceIndex;
	size_t counterAvailabilityImageSize;
	uint8_t *pCounterAvailabilityImage;
} CUpti_PmSampling_GetCounterAvailability_Params;
int cuptiPmSamplingGetCounterAvailability(
	CUpti_PmSampling_GetCounterAvailability_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	size_t deviceIndex;
	void *pPmSamplingObject;
} CUpti_PmSampling_Enable_Params;
int cuptiPmSamplingEnable(CUpti_PmSampling_Enable_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	void *pPmSamplingObject;
	size_t configSize;
	const uint8_t *pConfig;
	size_t hardwareBufferSize;
	uint64_t samplingInterval;
	int triggerMode;
	int hwBufferAppendMode;
} CUpti_PmSampling_SetConfig_Params;
int cuptiPmSamplingSetConfig(CUpti_PmSampling_SetConfig_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	void *pPmSamplingObject;
	const char **pMetricNames;
	size_t numMetrics;
	uint32_t maxSamples;
	size_t counterDataSize;
} CUpti_PmSampling_GetCounterDataSize_Params;
int cuptiPmSamplingGetCounterDataSize(CUpti_PmSampling_GetCounterDataSize_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	void *pPmSamplingObject;
	size_t counterDataSize;
	uint8_t *pCounterData;
} CUpti_PmSampling_CounterDataImage_Initialize_Params;
int cuptiPmSamplingCounterDataImageInitialize(
	CUpti_PmSampling_CounterDataImage_Initialize_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	void *pPmSamplingObject;
} CUpti_PmSampling_Start_Params;
int cuptiPmSamplingStart(CUpti_PmSampling_Start_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	void *pPmSamplingObject;
} CUpti_PmSampling_Stop_Params;
int cuptiPmSamplingStop(CUpti_PmSampling_Stop_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	void *pPmSamplingObject;
} CUpti_PmSampling_Disable_Params;
int cuptiPmSamplingDisable(CUpti_PmSampling_Disable_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	void *pPmSamplingObject;
	uint8_t *pCounterDataImage;
	size_t counterDataImageSize;
	int decodeStopReason;
	uint8_t overflow;
} CUpti_PmSampling_DecodeData_Params;
int cuptiPmSamplingDecodeData(CUpti_PmSampling_DecodeData_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	const uint8_t *pCounterDataImage;
	size_t counterDataImageSize;
	size_t numTotalSamples, numPopulatedSamples, numCompletedSamples;
} CUpti_PmSampling_GetCounterDataInfo_Params;
int cuptiPmSamplingGetCounterDataInfo(CUpti_PmSampling_GetCounterDataInfo_Params *parameters);

typedef struct {
	size_t structSize;
	void *pPriv;
	void *pPmSamplingObject;
	const uint8_t *pCounterDataImage;
	size_t counterDataImageSize;
	size_t sampleIndex;
	uint64_t startTimestamp, endTimestamp;
} CUpti_PmSampling_CounterData_GetSampleInfo_Params;
int cuptiPmSamplingCounterDataGetSampleInfo(
	CUpti_PmSampling_CounterData_GetSampleInfo_Params *parameters);
