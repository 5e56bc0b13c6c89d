/*
 * What the stand-in driver shows to the stand-ins of NVIDIA's tools. No thread plays the GPU: work
 * gets its times when it is queued, and a wait sleeps until then. Times are CLOCK_MONOTONIC.
 *
 * In the environment: SIM_DEVICES (2 by default) and SIM_DRIVER_VERSION (that of cuda.h).
 * With SIM_SPINS a wait spins, as CUDA's do by default. With SIM_QUEUE_DEPTH, a job of one thread
 * and one stream is held in a launch while that many pieces are queued.
 */
#pragma once

#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SIM_MAX_DEVICES 8

enum sim_memory {
	SIM_PAGEABLE,
	SIM_PINNED,
	SIM_DEVICE,
	SIM_MANAGED,
};

enum sim_kind {
	SIM_KERNEL,
	SIM_COPY,
	SIM_PEER_COPY,
	SIM_MEMSET,
};

struct sim_work {
	enum sim_kind kind;
	uint32_t device, context, stream;
	uint32_t graph; /* 0 outside a graph */
	uint64_t node;
	uint64_t duration, start, end;

	const char *name;
	uint32_t grid[3], block[3], dynamic_shared;

	uint64_t bytes;
	enum sim_memory from, to;
	uint32_t from_device, to_device;
};

struct sim_call {
	const char *name;
	uint32_t id; /* CUPTI's */
	CUcontext context;
	CUresult result;
	/* For the tool. */
	uint32_t correlation;
	uint64_t start, data;
};

/* All are called on the thread that makes the call, with no lock held. */
struct sim_tool {
	void (*enter)(struct sim_call *call);
	void (*queued)(struct sim_call *call, const struct sim_work *work);
	void (*leave)(struct sim_call *call);
};

/* NULL removes it. A call that is under way keeps the tool that it began with. */
void sim_set_tool(const struct sim_tool *tool);
/* False again in a forked child. */
bool sim_initialised(void);
int sim_device_count(void);
/* Every context that was ever made. */
int sim_context_count(void);
int sim_graph_count(void);
/* Of all the kernels queued so far. */
uint64_t sim_kernel_ns(int device);
void sim_visit_recent_work(void (*visit)(const struct sim_work *work, void *context),
			   void *context);
uint64_t sim_now(void);
void sim_sleep_until(uint64_t time);
long sim_setting(const char *variable, long fallback);
/* Someone broke a rule. Prints it and aborts. */
void sim_breach(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));
