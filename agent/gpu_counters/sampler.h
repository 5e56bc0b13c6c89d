/* Samples one GPU, and sends what it reads. Each call returns CUPTI's result. */
#pragma once

#include "agent/gpu_counters/plan.h"

struct sampler {
	void *session; /* NULL while closed */
	bool started;
	struct plan *plan;
	uint8_t *data;
	size_t data_size;
	struct gpu_counters_batch batch; /* the start of the next message */
};

/* Close it either way. */
int sampler_open(struct sampler *sampler, int device, struct plan *plan, uint64_t interval_ns);
/* After a failure it samples no more, until it is opened anew. See SAMPLER_OVERFLOW. */
int sampler_read(struct sampler *sampler);
void sampler_close(struct sampler *sampler);

#define SAMPLER_OVERFLOW CUPTI_ERROR_OUT_OF_MEMORY
