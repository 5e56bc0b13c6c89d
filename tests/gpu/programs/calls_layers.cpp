/*
 * For gpu_job.c to load: a runtime and an NCCL that call the stand-in driver as the real ones call
 * theirs, calls that end in awkward ways, and scenes that use them.
 */
#include <cuda.h>
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <stdexcept>
#include <utility>

#define API extern "C" __attribute__((noinline, used))
#define SCENE extern "C" long

static volatile int calls; /* counting after a call keeps it from being a jump */
static jmp_buf escape;

static int counted(int result)
{
	calls = calls + 1;
	return result;
}

static int launch(CUfunction function)
{
	return counted(cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, nullptr));
}

static CUfunction look_up(const char *name, uintptr_t module = 1)
{
	CUfunction function;

	cuModuleGetFunction(&function, (CUmodule)module, name);
	return function;
}

API int cudaMalloc(void **address, size_t bytes)
{
	return counted(cuMemAlloc((CUdeviceptr *)address, bytes));
}

API int cudaFree(void *address)
{
	return cuMemFree((CUdeviceptr)address);
}

API int cudaMallocHost(void **address, size_t bytes)
{
	return counted(cuMemAllocHost(address, bytes));
}

API int ncclAllReduce(void *from, void *to, size_t count, int type, int op, void *, CUstream)
{
	return launch(look_up("ncclDevKernel"));
}

API int hipMemset(void *address, int value, size_t bytes)
{
	if (value)
		throw std::runtime_error("from inside a call");
	return 0;
}

static __attribute__((noinline)) int refuse(size_t bytes)
{
	if (bytes && !hipMemset(nullptr, 0, bytes))
		throw std::bad_alloc();
	return counted(calls);
}

/* As wrappers are written: one jumps to its own code, and one passes on only some calls. */
API int hipMalloc(void **address, size_t bytes)
{
	return refuse(bytes);
}

static __attribute__((used)) int (*volatile dispatched)() asm("dispatch") = [] { return 7; };

API int hipDeviceSynchronize()
{
	return dispatched();
}

API int hipHostMalloc(void **address, size_t bytes)
{
	return address ? dispatched() : counted(refuse(bytes));
}

API int cudaEventSynchronize(void *event)
{
	if (event)
		longjmp(escape, 1);
	return 0;
}

API int cudaStreamSynchronize(void *forever)
{
	if (forever) {
		(void)!write(STDOUT_FILENO, "waiting\n", 8);
		pause();
	}
	return 0;
}

/* As if a tool had subscribed to it. */
API int cudaStreamWaitEvent(int (*callback)())
{
	return counted(callback());
}

/* The real driver's functions start by testing a variable, so their probes are on a branch. */
asm(R"(
	.lcomm	driver_state, 4
	.text
	.globl	cuMemsetD32_v2
	.type	cuMemsetD32_v2, @function
cuMemsetD32_v2:
	cmpl	$1, driver_state(%rip)
	je	1f
	push	%rbp
	call	*dispatch(%rip)
	pop	%rbp
	ret
1:	jmp	*dispatch(%rip)
	.size	cuMemsetD32_v2, . - cuMemsetD32_v2
)");

/* What a real driver and a real runtime are told by: they never throw, though this file does. */
CUresult cuGetExportTable(const void **table, const CUuuid *id)
{
	return CUDA_ERROR_NOT_SUPPORTED;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
API void __cudaRegisterFatBinary()
{
}

SCENE through_the_runtime(long unused)
{
	void *address;

	return cudaMalloc(&address, 4096) | cudaFree(address) | cuCtxSynchronize();
}

SCENE through_nccl(long unused)
{
	return ncclAllReduce(nullptr, nullptr, 8, 7, 0, (void *)0x7000, nullptr);
}

SCENE throw_and_catch(long unused)
{
	try {
		return hipMemset(nullptr, 1, 100);
	} catch (const std::runtime_error &) {
		return hipMemset(nullptr, 0, 200);
	}
}

SCENE throw_from_a_wrapper(long passes_on)
{
	try {
		return passes_on ? hipHostMalloc(nullptr, 100) : hipMalloc(nullptr, 100);
	} catch (const std::bad_alloc &) {
		return 9;
	}
}

SCENE through_a_table(long unused)
{
	return counted(hipDeviceSynchronize());
}

SCENE through_a_branch(long unused)
{
	return counted(cuMemsetD32(0, 0, 25));
}

static __attribute__((noinline)) int synchronize_from_deeper()
{
	volatile char room[4096];

	room[0] = 0;
	return counted(cudaStreamSynchronize(nullptr)) + room[0];
}

SCENE jump_out(long unused)
{
	if (!setjmp(escape))
		cudaEventSynchronize((void *)1);
	return counted(synchronize_from_deeper());
}

SCENE unwind_inside(long unused)
{
	return counted(cudaStreamWaitEvent([] {
		void *frames[64];

		return backtrace(frames, 64) < 2 ? 1 : 0;
	}));
}

SCENE fork_inside(long unused)
{
	static pid_t child;
	int status = cudaStreamWaitEvent([] { return (child = fork()) < 0 ? 1 : 0; });

	if (!child)
		_exit(0);
	return status || waitpid(child, &status, 0) != child || status;
}

/* Fibers change places between calls, and never inside one. */
SCENE call_from_a_fiber(long unused)
{
	static char stack[1 << 18];
	ucontext_t thread, fiber;

	getcontext(&fiber);
	fiber.uc_stack = { stack, 0, sizeof(stack) };
	fiber.uc_link = &thread;
	makecontext(
		&fiber, [] { counted(cudaStreamWaitEvent([] { return 0; })); }, 0);
	return swapcontext(&thread, &fiber);
}

SCENE hang_a_thread(long unused)
{
	pthread_t thread;

	return pthread_create(
		&thread, nullptr,
		[](void *) { return (void *)(long)cudaStreamSynchronize((void *)1); }, nullptr);
}

static void *blocks[8];

SCENE allocate(long index)
{
	return cudaMalloc(&blocks[index], index << 20);
}

SCENE allocate_pinned(long index)
{
	return cudaMallocHost(&blocks[index], index << 20);
}

SCENE allocate_too_much(long index)
{
	return cudaMalloc(&blocks[index], 1UL << 62);
}

SCENE release(long index)
{
	return cudaFree(std::exchange(blocks[index], nullptr));
}

static CUfunction kept;

SCENE keep_a_function(long unused)
{
	kept = look_up("_Z4keptv");
	return 0;
}

SCENE launch_it(long unused)
{
	return launch(kept);
}
