/* workload.h through the driver. Its kernel is PTX, so that any driver can run it. */
#include <cuda.h>
#include <dlfcn.h>

#include "workload.h"

static const char ptx[] = ".version 6.0\n"
			  ".target sm_50\n"
			  ".address_size 64\n"
			  ".visible .entry _Z4spinm(.param .u64 duration) {\n"
			  "  .reg .u64 end, now;\n"
			  "  .reg .pred early;\n"
			  "  ld.param.u64 end, [duration];\n"
			  "  mov.u64 now, %globaltimer;\n"
			  "  add.u64 end, end, now;\n"
			  "again:\n"
			  "  mov.u64 now, %globaltimer;\n"
			  "  setp.lt.u64 early, now, end;\n"
			  "  @early bra again;\n"
			  "  ret;\n"
			  "}\n";

static CUcontext context, peer_context;
static CUfunction spin;
static CUstream stream;
static CUevent began, ended;
static CUgraphExec three_kernels;
static CUdeviceptr first, second, on_peer;
static void *pinned, *pageable;
static int multiprocessors;

static void use_device(void)
{
	CHECK(cuCtxSetCurrent(context));
}

static CUresult launch(uint64_t ns, unsigned grid_x, unsigned grid_y)
{
	return cuLaunchKernel(spin, grid_x, grid_y, 1, 64, 1, 1, 0, stream, (void *[]){ &ns },
			      NULL);
}

static CUresult copy_to_peer(void)
{
	if (!peer_context) {
		CHECK(cuDevicePrimaryCtxRetain(&peer_context, 1));
		CHECK(cuCtxSetCurrent(peer_context));
		CHECK(cuMemAlloc(&on_peer, SMALL));
		use_device();
	}
	return cuMemcpyPeerAsync(on_peer, peer_context, first, context, SMALL, stream);
}

static CUresult try_to_queue(enum work work)
{
	switch (work) {
	case KERNEL:
		return launch(SPIN_NS, 8, 2);
	case EXTENDED:
		return cuLaunchKernelEx(&(CUlaunchConfig){ 8, 2, 1, 64, 1, 1, 0, stream }, spin,
					(void *[]){ &(uint64_t){ SPIN_NS } }, NULL);
	case GRAPH:
		return cuGraphLaunch(three_kernels, stream);
	case FILL:
		return launch(SPIN_NS, 4 * multiprocessors, 1);
	case EMPTY:
		return launch(0, 1, 1);
	case PINNED:
		return cuMemcpyHtoDAsync(first, pinned, SMALL, stream);
	case PAGEABLE:
		return cuMemcpyHtoDAsync(first, pageable, SMALL, stream);
	case BACK:
		return cuMemcpyDtoHAsync(pinned, first, SMALL, stream);
	case PEER:
		return copy_to_peer();
	case WITHIN:
		return cuMemcpyDtoDAsync(second, first, LARGE, stream);
	default:
		return cuMemsetD8Async(first, 1, LARGE, stream);
	}
}

static void queue(enum work work)
{
	CHECK(try_to_queue(work));
}

static void wait_for_stream(void)
{
	CHECK(cuStreamSynchronize(stream));
}

static void start_timer(void)
{
	CHECK(cuEventRecord(began, stream));
}

static long stop_timer(void)
{
	/* cuda.h names a second version, which drivers before 12.8 lack. */
	typeof(cuEventElapsedTime) *elapsed = dlsym(RTLD_DEFAULT, "cuEventElapsedTime_v2")
						      ?: dlsym(RTLD_DEFAULT, "cuEventElapsedTime");
	float ms;

	CHECK(cuEventRecord(ended, stream));
	wait_for_stream();
	CHECK(elapsed(&ms, began, ended));
	return (long)(ms * 1e6);
}

static long invalid(long unused)
{
	return launch(0, 0, 1);
}

static long allocate(long bytes)
{
	CUdeviceptr address;

	return cuMemAlloc(&address, bytes);
}

int main(void)
{
	CUmodule module;
	CUgraph graph;

	CHECK(cuInit(0));
	CHECK(cuDevicePrimaryCtxRetain(&context, 0));
	use_device();
	CHECK(cuDeviceGetAttribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
	CHECK(cuModuleLoadData(&module, ptx));
	CHECK(cuModuleGetFunction(&spin, module, "_Z4spinm"));
	CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	CHECK(cuEventCreate(&began, 0));
	CHECK(cuEventCreate(&ended, 0));
	CHECK(cuMemAlloc(&first, LARGE));
	CHECK(cuMemAlloc(&second, LARGE));
	CHECK(cuMemAllocHost(&pinned, SMALL));
	pageable = calloc(1, SMALL);
	CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	for (int i = 0; i < 3; i++)
		queue(KERNEL);
	CHECK(cuStreamEndCapture(stream, &graph));
	CHECK(cuGraphInstantiateWithFlags(&three_kernels, graph, 0));
	return serve_workload();
}
