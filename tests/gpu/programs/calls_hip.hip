// Compiled for the host alone, with a bundle that holds no device code.
#include <hip/hip_runtime_api.h>

#define __global__ __attribute__((global))

asm(".section .hip_fatbin, \"a\"\n"
    ".globl __hip_fatbin\n"
    "__hip_fatbin: .ascii \"__CLANG_OFFLOAD_BUNDLE__\"\n"
    ".quad 0\n"
    ".previous");

__global__ void scale(float *values)
{
}

template <class T> __global__ void fill(T *values)
{
}

extern "C" long work()
{
	static char host[4096];
	void *device = nullptr;

	// Without a device, <<<>>> gives up before it reaches this call.
	(void)hipLaunchKernel((void *)scale, dim3(8, 2), dim3(64), nullptr, 512, nullptr);
	(void)hipLaunchKernel((void *)fill<int>, dim3(1), dim3(32), nullptr, 0, nullptr);
	(void)hipMalloc(&device, 12345);
	(void)hipMemcpy(device, host, 1000, hipMemcpyHostToDevice);
	(void)hipMemsetAsync(device, 0, 3000, nullptr);
	(void)hipFree(device);
	return hipDeviceSynchronize();
}
