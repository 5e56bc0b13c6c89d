/* Modules, streams, events and graphs. A module has every function that it is asked for. */
#include <stdlib.h>
#include <string.h>

#include "driver.h"

static _Atomic uint32_t last_stream = 12, last_graph;

int sim_graph_count(void)
{
	return last_graph;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
	ENTER(cuModuleLoadData);
	*module = (CUmodule)current_context;
	return LEAVE(CUDA_SUCCESS);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
	ENTER(cuModuleGetFunction);
	*function = malloc(sizeof(**function));
	(*function)->name = strdup(name);
	return LEAVE(CUDA_SUCCESS);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
	ENTER(cuStreamCreate);
	*stream = malloc(sizeof(**stream));
	**stream = (struct CUstream_st){ .context = current_context, .id = ++last_stream };
	return LEAVE(CUDA_SUCCESS);
}

CUresult cuStreamDestroy(CUstream stream)
{
	ENTER(cuStreamDestroy);
	free(stream);
	return LEAVE(CUDA_SUCCESS);
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
	ENTER(cuEventCreate);
	*event = calloc(1, sizeof(**event));
	return LEAVE(CUDA_SUCCESS);
}

CUresult cuEventSynchronize(CUevent event)
{
	ENTER(cuEventSynchronize);
	sim_sleep_until(event->time);
	return LEAVE(CUDA_SUCCESS);
}

CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end)
{
	ENTER(cuEventElapsedTime);
	*ms = (float)(int64_t)(end->time - start->time) / 1e6F;
	return LEAVE(end->time > sim_now() ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *ready, CUgraph graph, unsigned long long flags)
{
	ENTER(cuGraphInstantiateWithFlags);
	*ready = malloc(sizeof(**ready));
	**ready = (struct CUgraphExec_st){ .id = ++last_graph, .graph = *graph };
	return LEAVE(CUDA_SUCCESS);
}
