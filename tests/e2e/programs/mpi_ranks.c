/*
 * Steps of light work that end in an all-reduce. Rank 1 has the fault that is named.
 *
 *	mpi_ranks none|compute|sleep|rotating|pairs|hang|stall STEPS [halo]
 *
 * With `halo`, each first waits for its neighbours in a ring.
 */
#include <ebprof/trace.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static long cpu_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

__attribute__((noinline)) static void crunch(long us)
{
	EBPROF_SCOPE("forward");
	for (long end = cpu_us() + us; cpu_us() < end;)
		for (volatile int i = 0; i < 20000; i++)
			;
}

static void load(long us)
{
	EBPROF_SCOPE("load");
	usleep(us);
}

static void exchange(int rank, int size)
{
	int neighbours[] = { (rank + 1) % size, (rank + size - 1) % size }, got[2];
	MPI_Request requests[4];

	for (int i = 0; i < 2; i++) {
		MPI_Irecv(&got[i], 1, MPI_INT, neighbours[i], 0, MPI_COMM_WORLD, &requests[i]);
		MPI_Isend(&rank, 1, MPI_INT, neighbours[i], 0, MPI_COMM_WORLD, &requests[2 + i]);
	}
	MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

int main(int argc, char **argv)
{
	const char *fault = argv[1];
	int rank, size, sum;
	MPI_Comm pair;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &pair);
	for (int step = 0, steps = atoi(argv[2]); step < steps; step++) {
		EBPROF_STEP("train", step);
		bool is_slow = rank == (strcmp(fault, "rotating") ? 1 : step % size);

		load(is_slow && strstr("sleep rotating pairs", fault) ? 30000 : 10000);
		crunch(is_slow && !strcmp(fault, "compute") ? 21000 : 1000);
		if (is_slow && !strcmp(fault, "hang") && step == 10)
			load(3000000);
		if (is_slow && !strcmp(fault, "stall"))
			load(step == 30 ? 600000000 : 60000);
		if (argc > 3)
			exchange(rank, size);
		if (!strcmp(fault, "pairs"))
			MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, pair);
		MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	}
	MPI_Finalize();
	return 0;
}
