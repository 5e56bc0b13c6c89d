/* Which of the wanted metrics a GPU has, and how CUPTI is to count them. It samples nothing. */
#pragma once

#include "agent/gpu_counters/api.h"

struct plan {
	const char *chip;
	void *evaluator; /* CUPTI's "host object" */
	size_t count;
	uint32_t present; /* a bit for each metric's index */
	struct gpu_counters_metric metrics[GPU_COUNTERS_MAX];
	const char *names[GPU_COUNTERS_MAX];
	/* CUPTI may point into both for as long as it samples. */
	uint8_t *availability, *image;
	size_t image_size;
};

/* `wanted` is as in the settings. Returns CUPTI's result or PM_EXPLAINED; free it either way. */
int plan_make(struct plan *plan, int device, const struct gpu_address *gpu, const char *wanted);
void plan_free(struct plan *plan);
