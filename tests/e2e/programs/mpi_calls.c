/* Makes MPI's collectives, alone, when it is told to. */
#include <mpi.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#if MPI_VERSION < 4
#define MPI_Allreduce_c MPI_Allreduce
#endif

#define NO_SUCH_ROOT 99

static MPI_Comm copy;
static double in[100], out[100];
static jmp_buf escape;
static int hangs;

static void make_each_call(void)
{
	MPI_Datatype triple;

	MPI_Type_contiguous(3, MPI_DOUBLE, &triple);
	MPI_Type_commit(&triple);
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Allreduce(in, out, 100, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
	MPI_Allreduce_c(in, out, 7, MPI_INT, MPI_SUM, copy);
	MPI_Allgather(in, 5, MPI_INT, out, 5, MPI_INT, MPI_COMM_WORLD);
	MPI_Gatherv(in, 2, MPI_INT, out, (int[]){ 2 }, (int[]){ 0 }, MPI_INT, 0, copy);
	MPI_Bcast(in, 2, triple, 0, MPI_COMM_WORLD);
}

static void on_error(MPI_Comm *communicator, int *code, ...)
{
	if (hangs) {
		puts("hanging");
		pause();
	}
	longjmp(escape, 1);
}

int main(int argc, char **argv)
{
	MPI_Errhandler handler;
	char line[64];

	setvbuf(stdout, NULL, _IOLBF, 0);
	MPI_Init(&argc, &argv);
	MPI_Comm_dup(MPI_COMM_WORLD, &copy);
	MPI_Comm_create_errhandler(on_error, &handler);
	MPI_Comm_set_errhandler(copy, handler);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		hangs = strcmp(line, "hang\n") == 0;
		if (strcmp(line, "each\n") == 0)
			make_each_call();
		else if (strcmp(line, "many\n") == 0)
			for (int i = 0; i < 50000; i++)
				MPI_Barrier(MPI_COMM_WORLD);
		else if (!setjmp(escape))
			MPI_Bcast(in, 1, MPI_INT, NO_SUCH_ROOT, copy);
		puts("done");
	}
	return MPI_Finalize();
}
