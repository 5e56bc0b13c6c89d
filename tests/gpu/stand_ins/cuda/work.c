/*
 * The calls that take a stream. A kernel's first parameter, if it has any, is a uint64_t: how many
 * nanoseconds it runs. Copies go at 20 bytes a nanosecond, or 5 with pageable memory.
 */
#include <stdlib.h>

#include "driver.h"

#define DEFAULT_KERNEL_NS 20000

static CUresult launch(struct call *call, CUfunction function, const CUlaunchConfig *config,
		       void **parameters)
{
	if (!function)
		return CUDA_ERROR_INVALID_HANDLE;
	if (!config->gridDimX || !config->blockDimX)
		return CUDA_ERROR_INVALID_VALUE;
	queue_work(call, config->hStream,
		   (struct sim_work){
			   .kind = SIM_KERNEL,
			   .name = function->name,
			   .duration = parameters ? *(uint64_t *)parameters[0] : DEFAULT_KERNEL_NS,
			   .grid = { config->gridDimX, config->gridDimY, config->gridDimZ },
			   .block = { config->blockDimX, config->blockDimY, config->blockDimZ },
			   .dynamic_shared = config->sharedMemBytes,
		   });
	return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
			unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
			CUstream stream, void **parameters, void **extra)
{
	CUlaunchConfig config = {
		grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream
	};

	ENTER(cuLaunchKernel);
	return LEAVE(launch(&call, function, &config, parameters));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
			  void **extra)
{
	ENTER(cuLaunchKernelEx);
	return LEAVE(launch(&call, function, config, parameters));
}

static uint64_t copy(struct call *call, uintptr_t to, uintptr_t from, size_t bytes, CUstream stream)
{
	struct sim_work work = { .kind = SIM_COPY, .bytes = bytes };

	work.from = memory_kind(from, &work.from_device);
	work.to = memory_kind(to, &work.to_device);
	if (work.from == SIM_DEVICE && work.to == SIM_DEVICE && work.from_device != work.to_device)
		work.kind = SIM_PEER_COPY;
	work.duration = 1 + bytes / (work.from == SIM_PAGEABLE || work.to == SIM_PAGEABLE ? 5 : 20);
	return queue_work(call, stream, work);
}

#define COPIES(waiting, queueing, to_type, from_type)                                      \
	CUresult waiting(to_type to, from_type from, size_t bytes)                         \
	{                                                                                  \
		ENTER(waiting);                                                            \
		sim_sleep_until(copy(&call, (uintptr_t)to, (uintptr_t)from, bytes, NULL)); \
		return LEAVE(CUDA_SUCCESS);                                                \
	}                                                                                  \
	CUresult queueing(to_type to, from_type from, size_t bytes, CUstream stream)       \
	{                                                                                  \
		ENTER(queueing);                                                           \
		copy(&call, (uintptr_t)to, (uintptr_t)from, bytes, stream);                \
		return LEAVE(CUDA_SUCCESS);                                                \
	}

COPIES(cuMemcpy, cuMemcpyAsync, CUdeviceptr, CUdeviceptr)
COPIES(cuMemcpyHtoD, cuMemcpyHtoDAsync, CUdeviceptr, const void *)
COPIES(cuMemcpyDtoH, cuMemcpyDtoHAsync, void *, CUdeviceptr)
COPIES(cuMemcpyDtoD, cuMemcpyDtoDAsync, CUdeviceptr, CUdeviceptr)

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
			   CUcontext from_context, size_t bytes, CUstream stream)
{
	ENTER(cuMemcpyPeerAsync);
	copy(&call, to, from, bytes, stream);
	return LEAVE(CUDA_SUCCESS);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream)
{
	struct sim_work work = { .kind = SIM_MEMSET, .bytes = bytes, .duration = 1 + bytes / 1000 };

	ENTER(cuMemsetD8Async);
	work.to = memory_kind(to, &work.to_device);
	queue_work(&call, stream, work);
	return LEAVE(CUDA_SUCCESS);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
	ENTER(cuStreamBeginCapture);
	stream_or_default(stream)->capture = calloc(1, sizeof(struct CUgraph_st));
	return LEAVE(CUDA_SUCCESS);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
	ENTER(cuStreamEndCapture);
	*graph = stream_or_default(stream)->capture;
	stream_or_default(stream)->capture = NULL;
	return LEAVE(CUDA_SUCCESS);
}

CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream)
{
	ENTER(cuGraphLaunch);
	for (size_t i = 0; i < ready->graph.count; i++) {
		struct sim_work work = ready->graph.nodes[i];

		work.graph = ready->id;
		work.node = (uint64_t)ready->id << 32 | i;
		queue_work(&call, stream, work);
	}
	return LEAVE(CUDA_SUCCESS);
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
	uint64_t now = sim_now();

	ENTER(cuEventRecord);
	stream = stream_or_default(stream);
	event->time = stream->idle_at > now ? stream->idle_at : now;
	return LEAVE(CUDA_SUCCESS);
}

CUresult cuStreamSynchronize(CUstream stream)
{
	ENTER(cuStreamSynchronize);
	sim_sleep_until(stream_or_default(stream)->idle_at);
	return LEAVE(CUDA_SUCCESS);
}
