/* MPI's blocking collectives, and where the standard puts their arguments. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct mpi_collective {
	const char *name;
	uint8_t communicator; /* its place among the arguments, from 1 */
	uint8_t count;        /* of one rank's share, where every rank must give it; else 0 */
};

/* Captures hold places in this list, so it grows only at its end. */
extern const struct mpi_collective mpi_collectives[];
extern const size_t mpi_collective_count;
