/* Which GPUs and processes have work, and what they are called. */
#pragma once

#include "timeline/rows.h"

typedef VEC(name_id) gpu_list;

/* The names of the device tracks that have work, each once, in order of PCI address. */
gpu_list gpus_with_work(const struct timeline *timeline);
/* NULL if TABLE_GPUS has none for it. */
const struct row *gpu_row(struct timeline *timeline, name_id gpu);
/* nvidia-smi's number for it, or -1 if that is not known. */
int gpu_index(struct timeline *timeline, name_id gpu);
/*
 * "GPU 3", or else "GPU 0000:3b:00.0", since a process's own numbers would mislead. An imported
 * device, such as a TPU, may have a `title` in its row. To be freed.
 */
char *gpu_title(struct timeline *timeline, name_id gpu);

static inline bool is_collective_kernel(const char *name)
{
	return strncmp(name, "nccl", 4) == 0;
}
