#include "sources/mpi/collectives.h"

#include "base/memory.h"

const struct mpi_collective mpi_collectives[] = {
	{ "MPI_Barrier", 1 },        { "MPI_Bcast", 5, 2 },
	{ "MPI_Reduce", 7, 3 },      { "MPI_Allreduce", 6, 3 },
	{ "MPI_Reduce_scatter", 6 }, { "MPI_Reduce_scatter_block", 6, 3 },
	{ "MPI_Scan", 6, 3 },        { "MPI_Exscan", 6, 3 },
	{ "MPI_Gather", 8 },         { "MPI_Gatherv", 9 },
	{ "MPI_Scatter", 8 },        { "MPI_Scatterv", 9 },
	{ "MPI_Allgather", 7, 5 },   { "MPI_Allgatherv", 8 },
	{ "MPI_Alltoall", 7, 5 },    { "MPI_Alltoallv", 9 },
	{ "MPI_Alltoallw", 9 },
};

const size_t mpi_collective_count = ARRAY_SIZE(mpi_collectives);
