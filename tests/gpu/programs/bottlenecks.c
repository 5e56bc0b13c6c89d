/* Takes steps on the stand-in driver for ever, of the kind that its first argument names. */
#include <cuda.h>
#include <ebprof/trace.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define US 1000L
#define MS 1000000L
#define BYTES (64 << 20)
/* The ranks' collectives all end at the next multiple of this on the clock. */
#define ROUND (40 * MS)

#define CHECK(call) ((call) ? abort() : (void)0)

static CUcontext context;
static CUfunction kernel, all_reduce;
static CUstream stream, side_stream;
static CUevent event;
static CUdeviceptr memory;
static void *pinned, *pageable;
static sem_t asked, answered;
static int rank;

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static void compute(long ns)
{
	for (long end = now() + ns; now() < end;)
		;
}

static void launch(CUfunction function, CUstream queue, int count, long ns)
{
	while (count--)
		CHECK(cuLaunchKernel(function, 8, 1, 1, 128, 1, 1, 0, queue, (void *[]){ &ns },
				     NULL));
}

static void kernels(void)
{
	launch(kernel, stream, 10, 2 * MS);
	CHECK(cuStreamSynchronize(stream));
}

static void busy_host_then_event(void)
{
	launch(kernel, stream, 10, 4 * MS);
	CHECK(cuEventRecord(event, stream));
	compute(25 * MS);
	CHECK(cuEventSynchronize(event));
}

static void scalar_result(void)
{
	launch(kernel, stream, 10, 2 * MS);
	CHECK(cuMemcpyDtoH(pageable, memory, 4));
}

static void never_synchronizes(void)
{
	launch(kernel, stream, 20, 200 * US);
}

static void hidden_kernels(void)
{
	launch(kernel, stream, 2, 7 * MS);
	compute(20 * MS);
	CHECK(cuCtxSynchronize());
}

static void tiny_kernels(void)
{
	for (int i = 0; i < 200; i++) {
		compute(20 * US);
		launch(kernel, stream, 1, 2 * US);
	}
	CHECK(cuStreamSynchronize(stream));
}

static void pageable_copies(void)
{
	CHECK(cuMemcpyHtoD(memory, pageable, BYTES));
	launch(kernel, stream, 1, MS);
	CHECK(cuStreamSynchronize(stream));
}

static void pinned_copies(void)
{
	for (int i = 0; i < 5; i++)
		CHECK(cuMemcpyHtoDAsync(memory, pinned, BYTES, stream));
	CHECK(cuStreamSynchronize(stream));
}

static void hidden_copies(void)
{
	launch(kernel, stream, 1, 20 * MS);
	for (int i = 0; i < 5; i++)
		CHECK(cuMemcpyHtoDAsync(memory, pinned, BYTES, side_stream));
	CHECK(cuCtxSynchronize());
}

static void exposed_collective(void)
{
	launch(kernel, stream, 1, 5 * MS);
	launch(all_reduce, side_stream, 1, 20 * MS);
	CHECK(cuCtxSynchronize());
}

static void hidden_collective(void)
{
	launch(kernel, stream, 1, 18 * MS);
	launch(all_reduce, side_stream, 1, 20 * MS);
	CHECK(cuCtxSynchronize());
}

static void uneven_ranks(void)
{
	long ns = rank == 2 ? 32 * MS : 2 * MS;

	launch(kernel, stream, 1, ns);
	launch(all_reduce, stream, 1, ROUND - (now() + ns) % ROUND);
	CHECK(cuStreamSynchronize(stream));
}

static void *serve(void *work)
{
	CHECK(cuCtxSetCurrent(context));
	while (!sem_wait(&asked)) {
		((void (*)(void))work)();
		sem_post(&answered);
	}
	return NULL;
}

static void ask_helper(void (*work)(void))
{
	static pthread_t helper;

	if (!helper)
		CHECK(pthread_create(&helper, NULL, serve, work));
	sem_post(&asked);
	sem_wait(&answered);
}

static void launch_backward(void)
{
	launch(kernel, stream, 5, 6 * MS);
	compute(20 * MS);
}

static void backward_thread(void)
{
	ask_helper(launch_backward);
	CHECK(cuStreamSynchronize(stream));
}

static void *produce(void *unused)
{
	for (;;) {
		compute(20 * MS);
		sem_post(&answered);
	}
	return NULL;
}

static void slow_producer(void)
{
	static pthread_t producer;

	if (!producer)
		CHECK(pthread_create(&producer, NULL, produce, NULL));
	sem_wait(&answered);
	launch(kernel, stream, 2, MS);
	CHECK(cuStreamSynchronize(stream));
}

/* As on a device that ebprof knows nothing of. */
static void declared_kernel(void)
{
	long start = now();

	nanosleep(&(struct timespec){ 0, 20 * MS }, NULL);
	ebprof_kernel("work", 0, 0, now() - start);
}

static void declared_transfer(void)
{
	EBPROF_TRANSFER("work", BYTES, EBPROF_HOST_TO_DEVICE);
	compute(20 * MS);
}

static void declared_collective(void)
{
	EBPROF_COLLECTIVE("work", BYTES);
	compute(20 * MS);
}

#define KIND(function)              \
	{                           \
#function, function \
	}
static const struct {
	const char *name;
	void (*step)(void);
} kinds[] = {
	KIND(kernels),           KIND(busy_host_then_event), KIND(scalar_result),
	KIND(hidden_kernels),    KIND(never_synchronizes),   KIND(tiny_kernels),
	KIND(pageable_copies),   KIND(pinned_copies),        KIND(hidden_copies),
	KIND(hidden_collective), KIND(exposed_collective),   KIND(uneven_ranks),
	KIND(backward_thread),   KIND(slow_producer),        KIND(declared_kernel),
	KIND(declared_transfer), KIND(declared_collective),
};

static void open_device(void)
{
	CUmodule module;

	CHECK(cuInit(0));
	CHECK(cuDevicePrimaryCtxRetain(&context, rank));
	CHECK(cuCtxSetCurrent(context));
	CHECK(cuModuleLoadData(&module, ""));
	CHECK(cuModuleGetFunction(&kernel, module, "gemm"));
	CHECK(cuModuleGetFunction(&all_reduce, module, "ncclDevKernel_AllReduce_Sum_f32_RING_LL"));
	CHECK(cuStreamCreate(&side_stream, CU_STREAM_NON_BLOCKING));
	CHECK(cuEventCreate(&event, 0));
	CHECK(cuMemAlloc(&memory, BYTES));
	CHECK(cuMemAllocHost(&pinned, BYTES));
	pageable = malloc(BYTES);
}

int main(int count, char **words)
{
	rank = count > 2 ? atoi(words[2]) : 0;
	open_device();
	sem_init(&asked, 0, 0);
	sem_init(&answered, 0, 0);
	for (size_t i = 0; count > 1 && i < sizeof(kinds) / sizeof(*kinds); i++) {
		if (strcmp(words[1], kinds[i].name) != 0)
			continue;
		puts("ready");
		fflush(stdout);
		for (int number = 0;; number++) {
			EBPROF_STEP("step", number);
			kinds[i].step();
		}
	}
	return 2;
}
