/* Shared by the files of the stand-in driver. */
#pragma once

#include <cupti_driver_cbid.h>
#include <pthread.h>

#include "simulator.h"

struct CUstream_st {
	CUcontext context;
	uint32_t id;
	uint64_t idle_at;
	CUgraph capture;
};

struct CUctx_st {
	uint32_t id;
	CUdevice device;
	uint64_t idle_at;
	struct CUstream_st default_stream;
};

struct CUfunc_st {
	char *name;
};

struct CUevent_st {
	uint64_t time;
};

struct CUgraph_st {
	size_t count;
	struct sim_work nodes[64];
};

struct CUgraphExec_st {
	uint32_t id;
	struct CUgraph_st graph;
};

struct call {
	struct sim_call shown;
	const struct sim_tool *tool;
};

#pragma GCC visibility push(hidden)
extern pthread_mutex_t driver_lock;
extern __thread CUcontext current_context;

CUresult call_enter(struct call *call, const char *name, uint32_t id, bool needs_context);
CUresult call_leave(struct call *call, CUresult result);
CUstream stream_or_default(CUstream stream);
/* Returns when the work will end. */
uint64_t queue_work(struct call *call, CUstream stream, struct sim_work work);
enum sim_memory memory_kind(uintptr_t address, uint32_t *device);
#pragma GCC visibility pop

/* The first line of a function. Its name is expanded first, as cuda.h renames many. */
#define ENTER(function) ENTER_AS(function, true)
#define ENTER_WITHOUT_CONTEXT(function) ENTER_AS(function, false)
#define CALL_ID(function) CUPTI_DRIVER_TRACE_CBID_##function
#define ENTER_AS(function, needs_context)                                  \
	struct call call;                                                  \
	if (call_enter(&call, __func__, CALL_ID(function), needs_context)) \
	return call_leave(&call, call.shown.result)
#define LEAVE(result) call_leave(&call, result)
