/*
 * CUPTI's callbacks and activity records. A record grows only at its end, and each toolkit keeps
 * the older forms in its headers; the tests read each toolkit's newest form through these.
 * Checked against: cupti.h cuda.h
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
	CUPTI_CB_DOMAIN_DRIVER_API = 1,
	CUPTI_CB_DOMAIN_RUNTIME_API = 2,
	CUPTI_API_ENTER = 0,

	CUPTI_ACTIVITY_KIND_MEMCPY = 1,
	CUPTI_ACTIVITY_KIND_MEMSET = 2,
	CUPTI_ACTIVITY_KIND_DRIVER = 4,
	CUPTI_ACTIVITY_KIND_RUNTIME = 5,
	CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL = 10,
	CUPTI_ACTIVITY_KIND_MEMCPY2 = 22,
	CUPTI_ACTIVITY_FLAG_FLUSH_FORCED = 1,
	CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT = 0,

	CUPTI_ACTIVITY_MEMCPY_KIND_HTOD = 1,
	CUPTI_ACTIVITY_MEMCPY_KIND_DTOH = 2,
	CUPTI_ACTIVITY_MEMCPY_KIND_HTOA = 3,
	CUPTI_ACTIVITY_MEMCPY_KIND_ATOH = 4,
	CUPTI_ACTIVITY_MEMCPY_KIND_ATOA = 5,
	CUPTI_ACTIVITY_MEMCPY_KIND_ATOD = 6,
	CUPTI_ACTIVITY_MEMCPY_KIND_DTOA = 7,
	CUPTI_ACTIVITY_MEMCPY_KIND_DTOD = 8,
	CUPTI_ACTIVITY_MEMCPY_KIND_HTOH = 9,
	CUPTI_ACTIVITY_MEMCPY_KIND_PTOP = 10,

	CUPTI_ACTIVITY_MEMORY_KIND_UNKNOWN = 0,
	CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE = 1,
	CUPTI_ACTIVITY_MEMORY_KIND_PINNED = 2,
	CUPTI_ACTIVITY_MEMORY_KIND_DEVICE = 3,
	CUPTI_ACTIVITY_MEMORY_KIND_ARRAY = 4,
	CUPTI_ACTIVITY_MEMORY_KIND_MANAGED = 5,
	CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC = 6,
	CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC = 7,

	CU_DEVICE_ATTRIBUTE_CLOCK_RATE = 13,
	CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
	CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE = 36,
	CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH = 37,
	CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
	CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
};

typedef struct {
	uint32_t callbackSite;
	const char *functionName;
	const void *unused_parameters;
	void *functionReturnValue;
	const char *unused_symbol;
	void *context;
	uint32_t unused_context_id;
	uint64_t *correlationData;
	uint32_t correlationId;
} CUpti_CallbackData;

typedef struct {
	uint32_t kind;
	char rest[];
} CUpti_Activity;

typedef struct {
	uint32_t kind;
	uint16_t unused_caches;
	uint16_t registersPerThread;
	uint64_t unused_global_cache;
	uint64_t start, end;
	uint64_t unused_completed;
	uint32_t deviceId, contextId, streamId;
	uint32_t gridX, gridY, gridZ, blockX, blockY, blockZ;
	uint32_t staticSharedMemory, dynamicSharedMemory;
	uint32_t unused_local_memory[2];
	uint32_t correlationId;
	uint64_t unused_grid_id;
	const char *name;
	uint32_t unused_to_graph[11];
	uint32_t graphId;
	char rest[];
} CUpti_ActivityKernel9;

typedef struct {
	uint32_t kind;
	uint8_t copyKind, srcKind, dstKind;
	uint64_t bytes, start, end;
	uint32_t deviceId, contextId, streamId, correlationId;
	uint64_t unused_to_graph[3];
	uint32_t graphId;
	char rest[];
} CUpti_ActivityMemcpy5;

typedef struct {
	uint32_t kind;
	uint8_t copyKind, srcKind, dstKind;
	uint64_t bytes, start, end;
	uint32_t deviceId, contextId, streamId;
	uint32_t srcDeviceId, unused_source_context, dstDeviceId, unused_destination_context;
	uint32_t correlationId;
	uint64_t unused_to_graph[2];
	uint32_t graphId;
	char rest[];
} CUpti_ActivityMemcpyPtoP4;

typedef struct {
	uint32_t kind, unused_value;
	uint64_t bytes, start, end;
	uint32_t deviceId, contextId, streamId, correlationId;
	uint16_t unused_flags, memoryKind;
	uint64_t unused_to_graph[2];
	uint32_t graphId;
	char rest[];
} CUpti_ActivityMemset4;

typedef struct {
	char bytes[16];
} CUuuid;

typedef void (*CUpti_CallbackFunc)(void *user, uint32_t domain, uint32_t id, const void *data);
typedef void (*CUpti_BuffersCallbackRequestFunc)(uint8_t **buffer, size_t *size, size_t *records);
typedef void (*CUpti_BuffersCallbackCompleteFunc)(void *context, uint32_t stream, uint8_t *buffer,
						  size_t size, size_t used);

int cuptiSubscribe(void **subscriber, CUpti_CallbackFunc callback, void *user);
int cuptiUnsubscribe(void *subscriber);
int cuptiEnableCallback(uint32_t on, void *subscriber, uint32_t domain, uint32_t id);
int cuptiEnableDomain(uint32_t on, void *subscriber, uint32_t domain);
int cuptiGetCallbackName(uint32_t domain, uint32_t id, const char **name);
int cuptiGetThreadIdType(uint32_t *type);
int cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
				   CUpti_BuffersCallbackCompleteFunc complete);
int cuptiActivityEnable(uint32_t kind);
int cuptiActivityDisable(uint32_t kind);
int cuptiActivityGetEnabledKinds(void *subscriber, uint32_t *kinds, uint32_t *size,
				 uint32_t *count);
int cuptiActivityFlushAll(uint32_t flags);
int cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **record);
int cuptiActivityGetNumDroppedRecords(void *context, uint32_t stream, size_t *dropped);
int cuptiFinalize(void);

int cuDeviceGet(int *device, int ordinal);
int cuDeviceGetName(char *name, int size, int device);
int cuDeviceGetUuid_v2(CUuuid *uuid, int device);
int cuDeviceTotalMem_v2(size_t *bytes, int device);
int cuDeviceGetAttribute(int *value, int attribute, int device);
