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

const struct source gpu_counters_source = { .name = "cupti",
					    .id = SOURCE_ID_GPU_COUNTERS,
					    .requested = never,
					    .prepare = prepare,
					    .destroy = destroy };
