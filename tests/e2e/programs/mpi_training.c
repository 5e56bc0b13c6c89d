/*
 * mpi_training STEPS SLOW_RANK: each step reads, computes and sums over the ranks, which spin while
 * they wait. The slow one computes for longer. Each prints the sum of all steps.
 */
#include <ebprof/trace.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define READ_US 6000
#define COMPUTE_NS 500000
#define SLOW_COMPUTE_NS 5000000
#define WEIGHTS 256

static long long cpu_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void read_batch(void)
{
	EBPROF_SCOPE("read_batch");
	usleep(READ_US);
}

static void forward(long long ns)
{
	EBPROF_SCOPE("forward");
	for (long long end = cpu_time() + ns; cpu_time() < end;)
		for (volatile int i = 0; i < 10000; i++)
			;
}

int main(int argc, char **argv)
{
	long steps = strtol(argv[1], NULL, 10), slow_rank = strtol(argv[2], NULL, 10), total = 0;
	int rank, own[WEIGHTS] = { 0 }, sums[WEIGHTS];

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Barrier(MPI_COMM_WORLD);
	for (int step = 0; step < steps; step++) {
		EBPROF_STEP("train", step);
		read_batch();
		forward(rank == slow_rank ? SLOW_COMPUTE_NS : COMPUTE_NS);
		own[0] = step + rank;
		MPI_Allreduce(own, sums, WEIGHTS, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
		total += sums[0];
	}
	printf("total %ld\n", total);
	return MPI_Finalize();
}
