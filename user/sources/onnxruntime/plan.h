/* Where the probes go in one file. An exception may pass both functions, so none is a uretprobe. */
#pragma once

#include "target/mappings.h"
#include "target/uprobes.h"

typedef VEC(struct probe_site) ort_site_list;

struct ort_plan {
	char *problem; /* if not NULL, why the file cannot be probed */
	ort_site_list entries, exits;
	unsigned stepped; /* sites that the kernel cannot emulate */
	bool probes_call;
};

/* NULL if the file is not ONNX Runtime. */
struct ort_plan *ort_plan_new(const struct mapped_file *file);
void ort_plan_free(struct ort_plan *plan);
