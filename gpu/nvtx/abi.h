/*
 * NVTX 3: the table through which a program or library makes its calls, and what a tool fills in.
 * Checked against: nvtx3/nvToolsExt.h
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
	NVTX_VERSION = 3,
	NVTX_INIT_STATE_COMPLETE = 2,
	NVTX_NO_PUSH_POP_TRACKING = -2,
	NVTX_ETID_CALLBACKS = 1,
	NVTX_CB_MODULE_CORE = 1,
	NVTX_CB_MODULE_CORE2 = 5,
};

/* Each module numbers its functions from 1. */
enum {
	NVTX_CBID_CORE_MarkEx = 1,
	NVTX_CBID_CORE_MarkA,
	NVTX_CBID_CORE_MarkW,
	NVTX_CBID_CORE_RangeStartEx,
	NVTX_CBID_CORE_RangeStartA,
	NVTX_CBID_CORE_RangeStartW,
	NVTX_CBID_CORE_RangeEnd,
	NVTX_CBID_CORE_RangePushEx,
	NVTX_CBID_CORE_RangePushA,
	NVTX_CBID_CORE_RangePushW,
	NVTX_CBID_CORE_RangePop,
	NVTX_CBID_CORE_NameCategoryA,
	NVTX_CBID_CORE_NameCategoryW,
	NVTX_CBID_CORE_SIZE = 16,

	NVTX_CBID_CUDA_NameCuContextW = 4,
	NVTX_CBID_CUDA_NameCuStreamW = 6,
	NVTX_CBID_CUDA_SIZE = 9,
	NVTX_CBID_OPENCL_SIZE = 15,
	NVTX_CBID_CUDART_SIZE = 7,

	NVTX_CBID_CORE2_DomainMarkEx = 1,
	NVTX_CBID_CORE2_DomainRangeStartEx,
	NVTX_CBID_CORE2_DomainRangeEnd,
	NVTX_CBID_CORE2_DomainRangePushEx,
	NVTX_CBID_CORE2_DomainRangePop,
	NVTX_CBID_CORE2_DomainResourceCreate,
	NVTX_CBID_CORE2_DomainNameCategoryA = 8,
	NVTX_CBID_CORE2_DomainNameCategoryW,
	NVTX_CBID_CORE2_DomainRegisterStringA,
	NVTX_CBID_CORE2_DomainRegisterStringW,
	NVTX_CBID_CORE2_DomainCreateA,
	NVTX_CBID_CORE2_DomainCreateW,
	NVTX_CBID_CORE2_SIZE = 16,

	NVTX_CBID_SYNC_SIZE = 7,
};

enum {
	NVTX_MESSAGE_TYPE_ASCII = 1,
	NVTX_MESSAGE_TYPE_UNICODE,
	NVTX_MESSAGE_TYPE_REGISTERED,
};

enum {
	NVTX_PAYLOAD_TYPE_UNSIGNED_INT64 = 1,
	NVTX_PAYLOAD_TYPE_INT64,
	NVTX_PAYLOAD_TYPE_DOUBLE,
	NVTX_PAYLOAD_TYPE_UNSIGNED_INT32,
	NVTX_PAYLOAD_TYPE_INT32,
	NVTX_PAYLOAD_TYPE_FLOAT,
};

typedef struct {
	uint16_t version, size;
	uint32_t category;
	int32_t unused_color[2];
	int32_t payloadType, unused;
	uint64_t payload;
	int32_t messageType;
	uint64_t message;
} nvtxEventAttributes_t;

typedef void (*NvtxFunctionPointer)(void);
typedef const void *(*NvtxGetExportTableFunc_t)(uint32_t id);

typedef struct {
	size_t struct_size;
	int (*GetModuleFunctionTable)(int module, NvtxFunctionPointer ***slots, unsigned *count);
} NvtxExportTableCallbacks;

typedef struct {
	size_t struct_size;
	uint32_t version, reserved0;
	void (*SetInjectionNvtxVersion)(uint32_t version);
} NvtxExportTableVersionInfo;

/* The slots of all modules lie in a row, and each module then lists the addresses of its own. */
typedef struct {
	uint32_t initState;
	NvtxExportTableCallbacks etblCallbacks;
	NvtxExportTableVersionInfo etblVersionInfo;
	NvtxFunctionPointer nvtxMarkEx_impl_fnptr, unused_other_slots[63];
	NvtxFunctionPointer *functionTable_CORE[NVTX_CBID_CORE_SIZE + 1];
	NvtxFunctionPointer *functionTable_CUDA[NVTX_CBID_CUDA_SIZE + 1];
	NvtxFunctionPointer *functionTable_OPENCL[NVTX_CBID_OPENCL_SIZE + 1];
	NvtxFunctionPointer *functionTable_CUDART[NVTX_CBID_CUDART_SIZE + 1];
	NvtxFunctionPointer *functionTable_CORE2[NVTX_CBID_CORE2_SIZE + 1];
	NvtxFunctionPointer *functionTable_SYNC[NVTX_CBID_SYNC_SIZE + 1];
} nvtxGlobals_t;
