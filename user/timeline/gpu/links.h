/*
 * What sealing finds out about GPU work: the call that started it, and the spans around that call.
 * An importer only has to give the work, and the call or its echo, the same KEY_CORRELATION.
 */
#pragma once

#include "timeline/timeline.h"

/* One of the spans that were open around a call. The innermost is the call itself. */
struct gpu_path {
	uint32_t parent; /* less than its own id; 0 for none */
	name_id name, category;
	uint32_t scope; /* the nearest that is not a call to CUDA or NCCL: itself, a parent, or 0 */
};

/* A step that launched work. */
struct gpu_step {
	uint64_t id;
	uint64_t name; /* a name_id */
	int64_t number;
	uint64_t unfinished; /* the step, or some of its work */
	uint64_t start, end;
	/*
	 * The same as the GPU saw it, which may lag behind: from when the step before had ended
	 * there, until this one and its work had.
	 */
	uint64_t gpu_start, gpu_end;
	uint64_t work_ns; /* the plain sum, over all streams and GPUs */
};

/* Whether spans of this category are calls to CUDA or NCCL, and so not the program's scopes. */
bool gpu_category_is_call(const char *category);

/* Ids run from 1 to the count. */
uint32_t gpu_path_count(const struct timeline *timeline);
const struct gpu_path *gpu_path_at(const struct timeline *timeline, uint32_t id);

typedef void gpu_step_handler(void *context, const struct gpu_step *step);

/* In order of `start`. */
int gpu_steps_of_process(struct timeline *timeline, uint32_t pid, gpu_step_handler *handle,
			 void *context, struct error *error);
/* Those with work on the device tracks of this name, in order of `gpu_start`. */
int gpu_steps_of_gpu(struct timeline *timeline, name_id gpu, gpu_step_handler *handle,
		     void *context, struct error *error);

/* For work. Viewers take an arrow that points back in time for an error. */
static inline bool gpu_work_has_arrow(const struct event *work)
{
	return work->link && work->start > work->link->launched;
}
