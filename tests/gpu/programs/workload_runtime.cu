// workload.h through the runtime.
#include "workload.h"

static cudaStream_t stream;
static cudaEvent_t began, ended;
static cudaGraphExec_t three_kernels;
static void *first, *second, *on_peer, *pinned, *pageable;
static int multiprocessors;

__device__ static uint64_t device_time()
{
	uint64_t now;

	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
	return now;
}

__global__ void spin(uint64_t duration)
{
	for (uint64_t end = device_time() + duration; device_time() < end;)
		;
}

static void use_device()
{
	CHECK(cudaSetDevice(0));
}

static cudaError_t launch(uint64_t ns, dim3 grid)
{
	spin<<<grid, 64, 0, stream>>>(ns);
	return cudaGetLastError();
}

static cudaError_t copy_to_peer()
{
	if (!on_peer) {
		CHECK(cudaSetDevice(1));
		CHECK(cudaMalloc(&on_peer, SMALL));
		use_device();
	}
	return cudaMemcpyPeerAsync(on_peer, 1, first, 0, SMALL, stream);
}

static cudaError_t try_to_queue(enum work work)
{
	const cudaLaunchConfig_t config = { dim3(8, 2), dim3(64), 0, stream };

	switch (work) {
	case KERNEL:
		return launch(SPIN_NS, dim3(8, 2));
	case EXTENDED:
		return cudaLaunchKernelEx(&config, spin, (uint64_t)SPIN_NS);
	case GRAPH:
		return cudaGraphLaunch(three_kernels, stream);
	case FILL:
		return launch(SPIN_NS, 4 * multiprocessors);
	case EMPTY:
		return launch(0, 1);
	case PINNED:
		return cudaMemcpyAsync(first, pinned, SMALL, cudaMemcpyHostToDevice, stream);
	case PAGEABLE:
		return cudaMemcpyAsync(first, pageable, SMALL, cudaMemcpyHostToDevice, stream);
	case BACK:
		return cudaMemcpyAsync(pinned, first, SMALL, cudaMemcpyDeviceToHost, stream);
	case PEER:
		return copy_to_peer();
	case WITHIN:
		return cudaMemcpyAsync(second, first, LARGE, cudaMemcpyDeviceToDevice, stream);
	default:
		return cudaMemsetAsync(first, 1, LARGE, stream);
	}
}

static void queue(enum work work)
{
	CHECK(try_to_queue(work));
}

static void wait_for_stream()
{
	CHECK(cudaStreamSynchronize(stream));
}

static void start_timer()
{
	CHECK(cudaEventRecord(began, stream));
}

static long stop_timer()
{
	float ms;

	CHECK(cudaEventRecord(ended, stream));
	wait_for_stream();
	CHECK(cudaEventElapsedTime(&ms, began, ended));
	return (long)(ms * 1e6);
}

static long invalid(long unused)
{
	return launch(0, 0);
}

static long allocate(long bytes)
{
	void *address;

	return cudaMalloc(&address, bytes);
}

int main()
{
	cudaGraph_t graph;

	use_device();
	CHECK(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
	CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
	CHECK(cudaEventCreate(&began));
	CHECK(cudaEventCreate(&ended));
	CHECK(cudaMalloc(&first, LARGE));
	CHECK(cudaMalloc(&second, LARGE));
	CHECK(cudaMallocHost(&pinned, SMALL));
	pageable = calloc(1, SMALL);
	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	for (int i = 0; i < 3; i++)
		queue(KERNEL);
	CHECK(cudaStreamEndCapture(stream, &graph));
	CHECK(cudaGraphInstantiate(&three_kernels, graph, 0));
	return serve_workload();
}
