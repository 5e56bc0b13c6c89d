/* What PyTorch's traces say of GPU work, since HolisticTraceAnalysis and others rely on it. */
#pragma once

#include "exporters/writer.h"
#include "timeline/timeline.h"

struct chrome_gpu_keys {
	name_id runtime, driver, grid, block, bytes, registers, static_shared, dynamic_shared;
};

/* A process with GPU work, as one of a job's. */
struct rank {
	uint32_t pid, number;
	name_id first_gpu;
};

typedef VEC(struct rank) rank_list;

struct chrome_gpu_keys chrome_gpu_keys_of(struct timeline *timeline);
/* Writes a grid or a block as an array. False, with nothing written, for any other argument. */
bool chrome_put_dimensions(struct writer *out, const struct chrome_gpu_keys *keys,
			   const struct track *track, const struct event *event,
			   const struct arg *arg);
/* Further arguments of work on a GPU's track, each with a comma after it. */
void chrome_put_work_args(struct writer *out, const struct chrome_gpu_keys *keys,
			  const struct track *track, const struct event *work);

/* They have the numbers that the metadata or the label `rank` gives, or else their GPUs' order. */
rank_list chrome_ranks(struct timeline *timeline);
/* Like chrome_encode, but of that process alone, with the losses. */
int chrome_encode_rank(struct timeline *timeline, const struct rank *rank, struct writer *out,
		       struct error *error);
