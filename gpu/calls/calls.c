#include "record/source.h"

static int prepare(struct recorder *recorder, const struct record_options *options, void **self,
		   struct error *error)
{
	return 0;
}

static void destroy(void *self)
{
}

static bool never(const struct record_options *options)
{
	return false;
}

const struct source cuda_source = { .name = "cuda",
				    .id = SOURCE_ID_CUDA,
				    .requested = never,
				    .prepare = prepare,
				    .destroy = destroy };

const struct source hip_source = { .name = "hip",
				   .id = SOURCE_ID_HIP,
				   .requested = never,
				   .prepare = prepare,
				   .destroy = destroy };

const struct source nccl_source = { .name = "nccl",
				    .id = SOURCE_ID_NCCL,
				    .requested = never,
				    .prepare = prepare,
				    .destroy = destroy };
