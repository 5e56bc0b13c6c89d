/* The NVTX calls that are recorded, and the numbers of their slots in a table. */
#pragma once

#include "bpf/nvtx.h"
#include "gpu/nvtx/abi.h"

/* A function's slot is its module's base plus its number. */
enum {
	SLOTS_CORE = -1,
	SLOTS_CUDA = SLOTS_CORE + NVTX_CBID_CORE_SIZE - 1,
	SLOTS_OPENCL = SLOTS_CUDA + NVTX_CBID_CUDA_SIZE - 1,
	SLOTS_CUDART = SLOTS_OPENCL + NVTX_CBID_OPENCL_SIZE - 1,
	SLOTS_CORE2 = SLOTS_CUDART + NVTX_CBID_CUDART_SIZE - 1,
	SLOTS_SYNC = SLOTS_CORE2 + NVTX_CBID_CORE2_SIZE - 1,
	SLOT_COUNT = SLOTS_SYNC + NVTX_CBID_SYNC_SIZE,
};

#define SLOT(module, call) (SLOTS_##module + NVTX_CBID_##module##_##call)

struct nvtx_call {
	const char *name;
	int slot;
	int landing; /* the slot whose first-call function stands in for this call */
	union nvtx_site site;
};

#define NVTX_CALL_COUNT 16

/* Pops and ends come first, so that in this order no range opens whose end would be missed. */
extern const struct nvtx_call nvtx_calls[NVTX_CALL_COUNT];

#define for_each_nvtx_call(call)                                                                 \
	for (const struct nvtx_call *(call) = nvtx_calls; (call) < nvtx_calls + NVTX_CALL_COUNT; \
	     (call)++)
