/*
 * A job on the stand-in driver. It prints "ready", then obeys one command a line (see `commands`)
 * and answers each with a line. With arguments, it obeys those instead, and exits. It starts on
 * device 0, unless GPU_JOB_COLD is set: then CUDA is untouched until "init".
 */
#include <cuda.h>
#include <dlfcn.h>
#include <ebprof/trace.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define BUFFER_BYTES (64 << 20)
#define MAX_THREADS 16

#define CHECK(call)                                                     \
	do {                                                            \
		CUresult result = (call);                               \
		if (result) {                                           \
			fprintf(stderr, "%s gave %d\n", #call, result); \
			abort();                                        \
		}                                                       \
	} while (0)

struct arguments {
	char word[4096];
	long number[3];
};

static struct device {
	CUcontext context;
	CUmodule module;
	CUstream streams[4];
	CUdeviceptr memory;
} devices[2], *device;
static CUstream stream;
static CUgraphExec graph;
static void *pinned, *pageable;
static pthread_t threads[MAX_THREADS];
static int thread_count;
static _Atomic int resting;
static _Atomic long launches;

static void open_device(int index)
{
	struct device *opened = &devices[index];

	if (!opened->context) {
		CHECK(cuDevicePrimaryCtxRetain(&opened->context, index));
		CHECK(cuCtxSetCurrent(opened->context));
		CHECK(cuModuleLoadData(&opened->module, ""));
		CHECK(cuMemAlloc(&opened->memory, BUFFER_BYTES));
		for (int i = 1; i < 4; i++)
			CHECK(cuStreamCreate(&opened->streams[i], 0));
	}
}

static long use_device(const struct arguments *arguments)
{
	open_device(arguments->number[0]);
	device = &devices[arguments->number[0]];
	stream = NULL;
	return cuCtxSetCurrent(device->context);
}

static long init(const struct arguments *arguments)
{
	CUresult result = cuInit(0);

	if (result)
		return result;
	use_device(&(struct arguments){ 0 });
	pageable = malloc(BUFFER_BYTES);
	return cuMemAllocHost(&pinned, BUFFER_BYTES);
}

static long use_stream(const struct arguments *arguments)
{
	stream = device->streams[arguments->number[0]];
	return 0;
}

static void launch_many(const char *name, long count, uint64_t ns)
{
	CUfunction function;

	CHECK(cuModuleGetFunction(&function, device->module, name));
	for (long i = 0; i < count; i++, launches++)
		CHECK(cuLaunchKernel(function, 8, 2, 1, 128, 1, 1, 512, stream, (void *[]){ &ns },
				     NULL));
}

static long launch(const struct arguments *arguments)
{
	launch_many(arguments->word, arguments->number[0] ?: 1, arguments->number[1] ?: 20000);
	return 0;
}

static long copy(const struct arguments *arguments)
{
	const char *kind = arguments->word;
	void *host = strstr(kind, "pageable") ? pageable : pinned;
	size_t bytes = arguments->number[0];
	int other = device == devices;

	if (!strncmp(kind, "HtoD", 4))
		return cuMemcpyHtoDAsync(device->memory, host, bytes, stream);
	if (!strncmp(kind, "DtoH", 4))
		return cuMemcpyDtoHAsync(host, device->memory, bytes, stream);
	if (!strcmp(kind, "DtoD"))
		return cuMemcpyDtoDAsync(device->memory, device->memory, bytes, stream);
	open_device(other);
	CHECK(cuCtxSetCurrent(device->context));
	return cuMemcpyPeerAsync(devices[other].memory, devices[other].context, device->memory,
				 device->context, bytes, stream);
}

static long fill(const struct arguments *arguments)
{
	return cuMemsetD8Async(device->memory, 0, arguments->number[0], stream);
}

static long launch_graph(const struct arguments *arguments)
{
	CUgraph captured;

	if (!graph) {
		CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
		CHECK(cuMemsetD8Async(device->memory, 0, 4096, stream));
		launch_many("node", 2, 10000);
		CHECK(cuMemcpyDtoHAsync(pinned, device->memory, 4096, stream));
		CHECK(cuStreamEndCapture(stream, &captured));
		CHECK(cuGraphInstantiateWithFlags(&graph, captured, 0));
	}
	return cuGraphLaunch(graph, stream);
}

static long synchronize(const struct arguments *arguments)
{
	return cuCtxSynchronize();
}

static long run_steps(const struct arguments *arguments)
{
	static int step;

	for (long i = 0; i < arguments->number[0]; i++) {
		EBPROF_STEP("train", step++);
		{
			EBPROF_SCOPE("load");
			CHECK(cuMemcpyHtoDAsync(device->memory, pinned, 1 << 20, stream));
		}
		{
			EBPROF_SCOPE("forward");
			launch_many("_Z4gemmPKfS0_Pfi", 2, 200000);
		}
		{
			EBPROF_SCOPE("backward");
			launch_many("_Z6reduceIfEvPT_", 1, 100000);
		}
		CHECK(cuStreamSynchronize(stream));
	}
	return 0;
}

static void *keep_launching(void *unused)
{
	CUfunction function;

	CHECK(cuCtxSetCurrent(device->context));
	CHECK(cuModuleGetFunction(&function, device->module, "busy"));
	for (; !resting; launches++) {
		CHECK(cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, stream, NULL, NULL));
		CHECK(cuStreamSynchronize(stream));
		usleep(200);
	}
	return NULL;
}

static long start_threads(const struct arguments *arguments)
{
	resting = 0;
	for (long i = 0; i < arguments->number[0]; i++)
		pthread_create(&threads[thread_count++], NULL, keep_launching, NULL);
	return 0;
}

static void *copy_and_wait(void *unused)
{
	CHECK(cuCtxSetCurrent(device->context));
	CHECK(cuMemcpyHtoD(device->memory, pageable, 1));
	return NULL;
}

static long start_copier(const struct arguments *arguments)
{
	return pthread_create(&threads[thread_count++], NULL, copy_and_wait, NULL);
}

static long capture(const struct arguments *arguments)
{
	CUgraph captured;

	return arguments->number[0] ? cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL)
				    : cuStreamEndCapture(stream, &captured);
}

static long start_again(const struct arguments *arguments)
{
	return execl("/proc/self/exe", "gpu_job", NULL);
}

static long count_launches(const struct arguments *arguments)
{
	return launches;
}

static long join_threads(const struct arguments *arguments)
{
	resting = 1;
	while (thread_count)
		pthread_join(threads[--thread_count], NULL);
	return 0;
}

static long fork_worker(const struct arguments *arguments)
{
	pid_t child = fork();

	if (!child)
		for (;;)
			pause();
	return child;
}

static long in_child(const struct arguments *arguments)
{
	int status;
	pid_t child = fork();

	if (!child)
		exit(0);
	waitpid(child, &status, 0);
	return status;
}

static long nap(const struct arguments *arguments)
{
	return usleep(arguments->number[0] * 1000);
}

static long load(const struct arguments *arguments)
{
	return !dlopen(arguments->word, RTLD_NOW | RTLD_GLOBAL);
}

static long call(const struct arguments *arguments)
{
	long (*function)(long) = dlsym(RTLD_DEFAULT, arguments->word);

	return function ? function(arguments->number[0]) : -1;
}

static const struct command {
	const char *name;
	long (*run)(const struct arguments *arguments);
} commands[] = {
	{ "init", init },               /* after GPU_JOB_COLD */
	{ "device", use_device },       /* 0 or 1 */
	{ "stream", use_stream },       /* 0 to 3 */
	{ "launch", launch },           /* NAME [COUNT [NS]] */
	{ "copy", copy },               /* HtoD|DtoH[-pageable]|DtoD|PtoP BYTES */
	{ "memset", fill },             /* BYTES */
	{ "graph", launch_graph },      /* a memset, two kernels and a copy */
	{ "capture", capture },         /* 1 begins a graph, and 0 ends it */
	{ "sync", synchronize },        /* the whole device */
	{ "steps", run_steps },         /* COUNT */
	{ "busy", start_threads },      /* THREADS that launch until "rest" */
	{ "copier", start_copier },     /* a thread, held in a copy until stream 0 is idle */
	{ "rest", join_threads },       /* waits for those threads */
	{ "launches", count_launches }, /* answers with how many there were */
	{ "worker", fork_worker },      /* a child that stays; answers with its pid */
	{ "child", in_child },          /* a child that exits; answers with its status */
	{ "exec", start_again },        /* answers with "ready" */
	{ "sleep", nap },               /* MS */
	{ "load", load },               /* LIBRARY */
	{ "call", call },               /* FUNCTION [NUMBER], of a loaded library */
};

static void obey(const char *line)
{
	struct arguments arguments = { 0 };
	long *number = arguments.number;
	char name[32] = "";

	if (sscanf(line, "%31s %ld", name, number) < 2)
		sscanf(line, "%*s %4095s %ld %ld", arguments.word, number, number + 1);
	for (size_t i = 0; i < sizeof(commands) / sizeof(*commands); i++)
		if (!strcmp(name, commands[i].name)) {
			printf("%ld\n", commands[i].run(&arguments));
			return;
		}
	puts("unknown command");
}

int main(int count, char **words)
{
	char line[4200];

	setvbuf(stdout, NULL, _IOLBF, 0);
	if (!getenv("GPU_JOB_COLD"))
		CHECK(init(NULL));
	puts("ready");
	for (int i = 1; i < count; i++)
		obey(words[i]);
	while (count == 1 && fgets(line, sizeof(line), stdin))
		obey(line);
	return 0;
}
