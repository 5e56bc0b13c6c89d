/*
 * What finding and starting CUPTI takes. Its parts have their own files.
 * Checked against: cupti.h cuda.h
 */
#pragma once

#include <stdint.h>

enum {
	CUDA_SUCCESS = 0,
	CUDA_ERROR_NOT_INITIALIZED = 3,
	CU_STREAM_CAPTURE_MODE_RELAXED = 2,

	CUPTI_SUCCESS = 0,
	CUPTI_ERROR_MAX_LIMIT_REACHED = 12,
	CUPTI_ERROR_NOT_COMPATIBLE = 14,
	CUPTI_ERROR_NOT_INITIALIZED = 15,
	CUPTI_ERROR_INSUFFICIENT_PRIVILEGES = 35,
	CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED = 39,
};

int cuDriverGetVersion(int *version);
int cuDeviceGetCount(int *count);
int cuThreadExchangeStreamCaptureMode(int *mode);

int cuptiGetVersion(uint32_t *version);
int cuptiGetResultString(int result, const char **text);
int cuptiGetTimestamp(uint64_t *timestamp);
