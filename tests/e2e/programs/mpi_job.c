/*
 * Sums the ranks, and says what it inherited. With an argument it then waits for SIGUSR2, which
 * mpirun passes on to each rank.
 */
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	sigset_t wanted, blocked;
	cpu_set_t cpus;
	int rank, sum, number;

	sigemptyset(&wanted);
	sigaddset(&wanted, SIGUSR2);
	sigprocmask(SIG_BLOCK, &wanted, &blocked);
	sched_getaffinity(0, sizeof(cpus), &cpus);
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	printf("job: rank %d, sum %d, %d CPU, SIGPIPE %s\n", rank, sum, CPU_COUNT(&cpus),
	       sigismember(&blocked, SIGPIPE) ? "blocked" : "open");
	fflush(stdout);
	if (argc > 1 && sigwait(&wanted, &number) == 0)
		printf("job: rank %d got the signal\n", rank);
	MPI_Finalize();
	return 0;
}
