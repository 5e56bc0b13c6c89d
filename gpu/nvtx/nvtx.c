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

const struct source nvtx_source = { .name = "nvtx",
				    .id = SOURCE_ID_NVTX,
				    .requested = never,
				    .prepare = prepare,
				    .destroy = destroy };
