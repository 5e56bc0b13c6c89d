/* For the benchmark. Without a driver the launch fails at once, so the probes are all that it
 * costs. */
#include <cuda_runtime_api.h>

static void kernel(void)
{
}

long work(void)
{
	return cudaLaunchKernel(kernel, (dim3){ 8, 1, 1 }, (dim3){ 64, 1, 1 }, NULL, 0, NULL);
}
