/* Puts in the capture the names of the kernels whose handles the probes have noted. */
#pragma once

#include "record/source.h"

struct gpu_calls_bpf;

struct kernel_file {
	const struct mapped_file *file;
	uint64_t inode, size;
	struct kernel_code *code; /* once a name was wanted from it */
};

/* Fill in the first two. */
struct kernel_names {
	struct recorder *recorder;
	enum source_id source;
	VEC(struct kernel_file) files;
};

/* Any file that a target has mapped. */
void kernel_names_add_file(struct kernel_names *names, const struct mapped_file *file);
/* With `hurried`, it leaves for a later call what would hold up the recorder. */
void kernel_names_write(struct kernel_names *names, struct gpu_calls_bpf *bpf, bool hurried);
void kernel_names_free(struct kernel_names *names);
