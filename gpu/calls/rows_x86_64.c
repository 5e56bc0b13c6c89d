/*
 * Arguments are numbered as the machine passes them: 1 to 6 are registers, and the stack's words
 * follow. A dim3 takes two, and a larger struct goes on the stack while later arguments still get
 * registers. Polls, such as cudaEventQuery, are left out: they are frequent and say little.
 */
#include "gpu/calls/abi.h"
#include "gpu/calls/rows.h"

#define ARG(number) (PLACE_ARGUMENTS | ((number)-1) * sizeof(uint64_t))
#define INT(number) (ARG(number) | PLACE_NARROW)
#define OUTPUT(number) (PLACE_OUTPUTS | ((number)-1) * sizeof(uint64_t))
#define FIELD(type, member)                      \
	(PLACE_FIELDS | offsetof(type, member) | \
	 (sizeof(((type *)0)->member) == sizeof(uint32_t) ? PLACE_NARROW : 0))
#define SUM_OF_SIZES PLACE_FIELDS

#define DRIVER_LAUNCH .kernel = ARG(1), .grid = INT(2), .block = INT(5), .stream = ARG(9)
#define EXTENT(type)                                                                               \
	.fields = ARG(1), .size = FIELD(type, extent.width), .height = FIELD(type, extent.height), \
	.depth = FIELD(type, extent.depth), .from_array = FIELD(type, srcArray),                   \
	.to_array = FIELD(type, dstArray)
#define AREA(type) \
	.fields = ARG(1), .size = FIELD(type, WidthInBytes), .height = FIELD(type, Height)
#define TYPES(type) .from_type = FIELD(type, srcMemoryType), .to_type = FIELD(type, dstMemoryType)
#define BATCH .size = SUM_OF_SIZES, .copies = ARG(4)
#define NEW_BLOCK .output = ARG(1), .address = OUTPUT(1)
#define ELEMENTS(first) .count = ARG(first), .type = INT((first) + 1)
#define ON(first) .communicator = ARG(first), .stream = ARG((first) + 1)

/* clang-format off */
const struct call call_rows[] = {
	/* Launches. __cudaLaunchKernel only jumps to cudaLaunchKernel. */
	{ "cudaLaunchKernel cudaLaunchCooperativeKernel hipLaunchKernel hipExtLaunchKernel",
	  { .kernel = ARG(1), .grid = INT(2), .block = INT(4), .shared = ARG(7), .stream = ARG(8) } },
	{ "hipLaunchCooperativeKernel",
	  { .kernel = ARG(1), .grid = INT(2), .block = INT(4), .shared = INT(7), .stream = ARG(8) } },
	{ "cudaLaunchKernelExC hipLaunchKernelExC",
	  { .fields = ARG(1), .kernel = ARG(2),
	    .grid = FIELD(cudaLaunchConfig_t, gridDim.x),
	    .block = FIELD(cudaLaunchConfig_t, blockDim.x),
	    .shared = FIELD(cudaLaunchConfig_t, dynamicSmemBytes),
	    .stream = FIELD(cudaLaunchConfig_t, stream) } },
	{ "cuLaunchKernel cuLaunchCooperativeKernel hipModuleLaunchKernel "
	  "hipModuleLaunchCooperativeKernel",
	  { DRIVER_LAUNCH, .shared = INT(8) }, .separate_dims = true },
	{ "hipExtModuleLaunchKernel",
	  { DRIVER_LAUNCH, .shared = ARG(8) }, .separate_dims = true, .grid_of_threads = true },
	{ "cuLaunchKernelEx",
	  { .fields = ARG(1), .kernel = ARG(2),
	    .grid = FIELD(CUlaunchConfig, gridDimX), .block = FIELD(CUlaunchConfig, blockDimX),
	    .shared = FIELD(CUlaunchConfig, sharedMemBytes),
	    .stream = FIELD(CUlaunchConfig, hStream) } },
	{ "cudaGraphLaunch cuGraphLaunch hipGraphLaunch", { .graph = ARG(1), .stream = ARG(2) } },

	/* What gives a kernel's handle its name, or ends it. These are not shown. */
	{ "cuModuleGetFunction cuLibraryGetKernel cudaLibraryGetKernel hipModuleGetFunction",
	  { .output = ARG(1), .kernel = OUTPUT(1), .module = ARG(2), .name = ARG(3) },
	  .effect = EFFECT_LOOK_UP },
	{ "__cudaGetKernel cudaGetKernel cudaGetFuncBySymbol cuKernelGetFunction",
	  { .output = ARG(1), .alias = OUTPUT(1), .kernel = ARG(2) }, .effect = EFFECT_ALIAS },
	{ "cuModuleUnload cuLibraryUnload cudaLibraryUnload hipModuleUnload",
	  { .module = ARG(1) }, .effect = EFFECT_UNLOAD },
	{ "cudaDeviceReset cuCtxDestroy_v2 cuDevicePrimaryCtxReset_v2 hipDeviceReset",
	  .effect = EFFECT_UNLOAD },
	{ "__cudaUnregisterFatBinary __hipUnregisterFatBinary", .effect = EFFECT_UNREGISTER },

	/* Copies. */
	{ "cudaMemcpy cudaMemcpyAsync hipMemcpy hipMemcpyAsync",
	  { .size = ARG(3), .copy_kind = INT(4) }, ARG(5) },
	{ "hipMemcpyWithStream", { .size = ARG(3), .copy_kind = INT(4), .stream = ARG(5) } },
	{ "cudaMemcpyToSymbol cudaMemcpyToSymbolAsync cudaMemcpyFromSymbol cudaMemcpyFromSymbolAsync "
	  "hipMemcpyToSymbol hipMemcpyToSymbolAsync hipMemcpyFromSymbol hipMemcpyFromSymbolAsync",
	  { .size = ARG(3), .copy_kind = INT(5) }, ARG(6) },
	{ "cudaMemcpy2D cudaMemcpy2DAsync hipMemcpy2D hipMemcpy2DAsync",
	  { .size = ARG(5), .height = ARG(6), .copy_kind = INT(7) }, ARG(8) },
	{ "cudaMemcpy3D cudaMemcpy3DAsync hipMemcpy3D hipMemcpy3DAsync",
	  { EXTENT(cudaMemcpy3DParms), .copy_kind = FIELD(cudaMemcpy3DParms, kind) }, ARG(2) },
	{ "cudaMemcpyPeer cudaMemcpyPeerAsync hipMemcpyPeer hipMemcpyPeerAsync",
	  { .to_device = INT(2), .from_device = INT(4), .size = ARG(5) }, ARG(6) },
	{ "cudaMemcpy3DPeer cudaMemcpy3DPeerAsync",
	  { EXTENT(cudaMemcpy3DPeerParms), .from_device = FIELD(cudaMemcpy3DPeerParms, srcDevice),
	    .to_device = FIELD(cudaMemcpy3DPeerParms, dstDevice) }, ARG(2) },
	{ "cudaMemcpyBatchAsync", { BATCH }, ARG(9), .major = 12, .is_batch = true },
	{ "cudaMemcpyBatchAsync", { BATCH }, ARG(8), .major = 13, .is_batch = true },
	{ "cuMemcpyBatchAsync", { BATCH }, ARG(9), .is_batch = true },
	{ "cuMemcpyBatchAsync_v2", { BATCH }, ARG(8), .is_batch = true },
	{ "cudaMemcpy3DBatchAsync", { .copies = ARG(1) }, ARG(5), .major = 12 },
	{ "cudaMemcpy3DBatchAsync", { .copies = ARG(1) }, ARG(4), .major = 13 },
	{ "cuMemcpy3DBatchAsync", { .copies = ARG(1) }, ARG(5) },
	{ "cuMemcpy3DBatchAsync_v2", { .copies = ARG(1) }, ARG(4) },
	{ "cudaMemcpyWithAttributesAsync cuMemcpyWithAttributesAsync", { .size = ARG(3) }, ARG(5) },
	{ "cuMemcpy cuMemcpyAsync", { .size = ARG(3) }, ARG(4) },
	{ "cuMemcpyHtoD_v2 cuMemcpyHtoDAsync_v2 hipMemcpyHtoD hipMemcpyHtoDAsync",
	  { .size = ARG(3) }, ARG(4), .direction = "HtoD" },
	{ "cuMemcpyDtoH_v2 cuMemcpyDtoHAsync_v2 hipMemcpyDtoH hipMemcpyDtoHAsync",
	  { .size = ARG(3) }, ARG(4), .direction = "DtoH" },
	{ "cuMemcpyDtoD_v2 cuMemcpyDtoDAsync_v2 hipMemcpyDtoD hipMemcpyDtoDAsync",
	  { .size = ARG(3) }, ARG(4), .direction = "DtoD" },
	{ "cuMemcpyPeer cuMemcpyPeerAsync", { .size = ARG(5) }, ARG(6), .direction = "PtoP" },
	{ "cuMemcpy2D_v2 cuMemcpy2DUnaligned_v2 cuMemcpy2DAsync_v2",
	  { AREA(CUDA_MEMCPY2D), TYPES(CUDA_MEMCPY2D) }, ARG(2) },
	{ "cuMemcpy3D_v2 cuMemcpy3DAsync_v2",
	  { AREA(CUDA_MEMCPY3D), TYPES(CUDA_MEMCPY3D), .depth = FIELD(CUDA_MEMCPY3D, Depth) },
	  ARG(2) },
	{ "cuMemcpy3DPeer cuMemcpy3DPeerAsync",
	  { AREA(CUDA_MEMCPY3D_PEER), .depth = FIELD(CUDA_MEMCPY3D_PEER, Depth) }, ARG(2) },
	{ "cudaMemPrefetchAsync", { .size = ARG(2) }, ARG(4), .major = 12 },
	{ "cudaMemPrefetchAsync", { .size = ARG(2) }, ARG(5), .major = 13 },
	{ "cuMemPrefetchAsync hipMemPrefetchAsync", { .size = ARG(2) }, ARG(4) },
	{ "cudaMemPrefetchAsync_v2 cuMemPrefetchAsync_v2", { .size = ARG(2) }, ARG(5) },

	/* Memsets. */
	{ "cudaMemset cudaMemsetAsync cuMemsetD8_v2 cuMemsetD8Async hipMemset hipMemsetAsync "
	  "hipMemsetD8 hipMemsetD8Async",
	  { .size = ARG(3) }, ARG(4) },
	{ "cuMemsetD16_v2 cuMemsetD16Async hipMemsetD16 hipMemsetD16Async",
	  { .size = ARG(3) }, ARG(4), .unit = 2 },
	{ "cuMemsetD32_v2 cuMemsetD32Async hipMemsetD32 hipMemsetD32Async",
	  { .size = ARG(3) }, ARG(4), .unit = 4 },
	{ "cudaMemset2D cudaMemset2DAsync cuMemsetD2D8_v2 cuMemsetD2D8Async hipMemset2D "
	  "hipMemset2DAsync",
	  { .size = ARG(4), .height = ARG(5) }, ARG(6) },
	{ "cudaMemset3D cudaMemset3DAsync hipMemset3D hipMemset3DAsync",
	  { .size = ARG(11), .height = ARG(12), .depth = ARG(13) }, ARG(2) },

	/* Allocations. */
	{ "cudaMalloc cudaMallocAsync cuMemAlloc_v2 cuMemAllocAsync hipMalloc hipMallocAsync "
	  "hipExtMallocWithFlags",
	  { NEW_BLOCK, .size = ARG(2) }, ARG(3), .effect = EFFECT_ALLOCATE },
	{ "cudaMallocFromPoolAsync cuMemAllocFromPoolAsync hipMallocFromPoolAsync",
	  { NEW_BLOCK, .size = ARG(2) }, ARG(4), .effect = EFFECT_ALLOCATE },
	{ "cudaMallocPitch cuMemAllocPitch_v2 hipMallocPitch",
	  { NEW_BLOCK, .pitch = ARG(2), .size = OUTPUT(2), .height = ARG(4) },
	  .effect = EFFECT_ALLOCATE },
	{ "cudaMallocHost cudaHostAlloc cuMemAllocHost_v2 cuMemHostAlloc hipHostMalloc hipHostAlloc "
	  "hipMallocHost",
	  { NEW_BLOCK, .size = ARG(2) }, .effect = EFFECT_ALLOCATE, .memory = MEMORY_PINNED },
	{ "cudaMallocManaged cuMemAllocManaged hipMallocManaged",
	  { NEW_BLOCK, .size = ARG(2) }, .effect = EFFECT_ALLOCATE, .memory = MEMORY_MANAGED },
	{ "cudaHostRegister cuMemHostRegister_v2 hipHostRegister",
	  { .address = ARG(1), .size = ARG(2) }, .effect = EFFECT_ALLOCATE, .memory = MEMORY_PINNED },
	{ "cudaFree cudaFreeAsync cudaFreeHost cudaHostUnregister cuMemFree_v2 cuMemFreeAsync "
	  "cuMemFreeHost cuMemHostUnregister hipFree hipFreeAsync hipHostFree hipFreeHost "
	  "hipHostUnregister",
	  { .address = ARG(1) }, ARG(2), .effect = EFFECT_FREE },
	{ "cuMemCreate",
	  { .output = ARG(1), .handle = OUTPUT(1), .size = ARG(2), .fields = ARG(3),
	    .location = FIELD(CUmemAllocationProp, location.type) }, .effect = EFFECT_CREATE },
	{ "hipMemCreate",
	  { .output = ARG(1), .handle = OUTPUT(1), .size = ARG(2) }, .effect = EFFECT_CREATE },
	{ "cuMemRetainAllocationHandle hipMemRetainAllocationHandle",
	  { .output = ARG(1), .handle = OUTPUT(1) }, .effect = EFFECT_RETAIN },
	{ "cuMemRelease hipMemRelease", { .handle = ARG(1) }, .effect = EFFECT_RELEASE },
	{ "cuMemMap hipMemMap",
	  { .address = ARG(1), .size = ARG(2), .handle = ARG(4) }, .effect = EFFECT_MAP },
	{ "cuMemUnmap hipMemUnmap", { .address = ARG(1), .size = ARG(2) }, .effect = EFFECT_UNMAP },

	/* Synchronisation. */
	{ "cudaDeviceSynchronize cuCtxSynchronize cuCtxSynchronize_v2 hipDeviceSynchronize" },
	{ "cudaStreamSynchronize cuStreamSynchronize hipStreamSynchronize", { .stream = ARG(1) } },
	{ "cudaEventSynchronize cuEventSynchronize hipEventSynchronize", { .event = ARG(1) } },
	{ "cudaStreamWaitEvent cuStreamWaitEvent hipStreamWaitEvent",
	  { .stream = ARG(1), .event = ARG(2) } },

	/* NCCL. ncclAllToAll is RCCL's spelling. */
	{ "ncclAllReduce ncclReduceScatter", { ELEMENTS(3), .reduction = INT(5), ON(6) } },
	{ "ncclReduce", { ELEMENTS(3), .reduction = INT(5), .root = INT(6), ON(7) } },
	{ "ncclAllGather ncclAlltoAll ncclAllToAll", { ELEMENTS(3), ON(5) } },
	{ "ncclBroadcast ncclGather ncclScatter", { ELEMENTS(3), .root = INT(5), ON(6) } },
	{ "ncclBcast", { ELEMENTS(2), .root = INT(4), ON(5) } },
	{ "ncclSend ncclRecv", { ELEMENTS(2), .peer = INT(4), ON(5) } },
	{ "ncclGroupStart ncclGroupEnd" },
	{ "ncclCommInitRank ncclCommInitRankConfig ncclCommInitRankScalable",
	  { .output = ARG(1), .communicator = OUTPUT(1), .ranks = INT(2), .rank = INT(3) } },
	{ "ncclCommInitAll", { .ranks = INT(2) } },
	{ "ncclCommSplit",
	  { .parent = ARG(1), .color = INT(2), .output = ARG(4), .communicator = OUTPUT(1) } },
	{ "ncclCommFinalize ncclCommDestroy ncclCommAbort", { .communicator = ARG(1) } },
	{ NULL },
};
/* clang-format on */
