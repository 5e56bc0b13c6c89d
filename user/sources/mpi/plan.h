/* Where the probes go in one MPI library. An error handler may throw, so none is a uretprobe. */
#pragma once

#include "bpf/mpi.h"
#include "sources/exit_probes.h"

struct mpi_plan {
	struct exit_probes probes;
	uint32_t first_number; /* that of the first function, in its probe's cookie */
	VEC(struct mpi_function) functions;
	char *shortfall; /* NULL, or the first function that cannot be probed, and why */
};

/* NULL if the file is no MPI library. */
struct mpi_plan *mpi_plan_new(const struct mapped_file *file, uint32_t first_number);
void mpi_plan_free(struct mpi_plan *plan);
