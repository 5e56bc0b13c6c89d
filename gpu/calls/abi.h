/*
 * The structs that traced calls point to, and the constants in their arguments. HIP and RCCL use
 * the same, wherever the table lists their calls beside NVIDIA's.
 *
 * Checked against: cuda.h cuda_runtime_api.h nccl.h
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
	cudaMemcpyHostToHost = 0,
	cudaMemcpyHostToDevice = 1,
	cudaMemcpyDeviceToHost = 2,
	cudaMemcpyDeviceToDevice = 3,
};

enum {
	CU_MEMORYTYPE_HOST = 1,
	CU_MEMORYTYPE_DEVICE = 2,
	CU_MEMORYTYPE_ARRAY = 3,
};

enum {
	CU_MEM_LOCATION_TYPE_DEVICE = 1,
};

typedef struct {
	uint32_t x, y, z;
} dim3;

typedef struct {
	dim3 gridDim, blockDim;
	size_t dynamicSmemBytes;
	void *stream;
	char rest[];
} cudaLaunchConfig_t;

typedef struct {
	uint32_t gridDimX, gridDimY, gridDimZ;
	uint32_t blockDimX, blockDimY, blockDimZ;
	uint32_t sharedMemBytes;
	void *hStream;
	char rest[];
} CUlaunchConfig;

typedef struct {
	size_t width, height, depth;
} cudaExtent;

typedef struct {
	void *srcArray;
	uint64_t unused_source[7];
	void *dstArray;
	uint64_t unused_destination[7];
	cudaExtent extent;
	int kind;
} cudaMemcpy3DParms;

typedef struct {
	void *srcArray;
	uint64_t unused_source[7];
	int srcDevice;
	void *dstArray;
	uint64_t unused_destination[7];
	int dstDevice;
	cudaExtent extent;
} cudaMemcpy3DPeerParms;

typedef struct {
	uint64_t unused_source_position[2];
	int srcMemoryType;
	uint64_t unused_between[6];
	int dstMemoryType;
	uint64_t unused_destination[4];
	size_t WidthInBytes, Height;
} CUDA_MEMCPY2D;

typedef struct {
	uint64_t unused_source_position[4];
	int srcMemoryType;
	uint64_t unused_between[10];
	int dstMemoryType;
	uint64_t unused_destination[6];
	size_t WidthInBytes, Height, Depth;
} CUDA_MEMCPY3D;

typedef struct {
	uint64_t unused[22];
	size_t WidthInBytes, Height, Depth;
} CUDA_MEMCPY3D_PEER;

typedef struct {
	uint32_t unused[2];
	struct {
		int type, id;
	} location;
	char rest[];
} CUmemAllocationProp;

enum {
	ncclInProgress = 7,
};

enum {
	ncclInt8 = 0,
	ncclUint8 = 1,
	ncclInt32 = 2,
	ncclUint32 = 3,
	ncclInt64 = 4,
	ncclUint64 = 5,
	ncclFloat16 = 6,
	ncclFloat32 = 7,
	ncclFloat64 = 8,
	ncclBfloat16 = 9,
	ncclFloat8e4m3 = 10,
	ncclFloat8e5m2 = 11,
};

enum {
	ncclSum = 0,
	ncclProd = 1,
	ncclMax = 2,
	ncclMin = 3,
	ncclAvg = 4,
};
