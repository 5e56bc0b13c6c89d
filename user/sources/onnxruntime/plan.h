/* Where the probes go in one file. An exception may pass both functions, so none is a uretprobe. */
#pragma once

#include "sources/exit_probes.h"

struct ort_plan {
	char *problem; /* if not NULL, why the file cannot be probed */
	struct exit_probes probes;
};

/* NULL if the file is not ONNX Runtime. */
struct ort_plan *ort_plan_new(const struct mapped_file *file);
void ort_plan_free(struct ort_plan *plan);
