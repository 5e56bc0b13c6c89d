// One call of each kind. Without a driver they all fail, and the last result is returned.
#ifndef SCALE
#define SCALE scale
#endif

__global__ void SCALE(float *values)
{
}

namespace ops
{
template <class T> __global__ void fill(T *values, T value)
{
}
} // namespace ops

static __global__ void hidden(int number)
{
}

extern "C" __global__ void plain()
{
}

extern "C" long work()
{
	cudaStream_t stream = (cudaStream_t)0x5000;
	const cudaLaunchConfig_t config = { dim3(6, 5, 4), dim3(3, 2, 1), 48, stream };
	static char host[4096];
	void *device = nullptr;

	SCALE<<<dim3(8, 2), 64, 512, stream>>>(nullptr);
	ops::fill<int><<<1, dim3(4, 4, 4)>>>(nullptr, 1);
	hidden<<<3, 32>>>(7);
	plain<<<4, 32>>>();
	cudaLaunchKernelEx(&config, ops::fill<double>, nullptr, 1.0);
	cudaGraphLaunch((cudaGraphExec_t)0x6000, stream);
	cudaMalloc(&device, 12345);
	cudaMemcpy(device, host, 1000, cudaMemcpyHostToDevice);
	cudaMemcpyAsync(host, device, 2000, cudaMemcpyDeviceToHost, stream);
	cudaMemsetAsync(device, 0, 3000, stream);
	cudaStreamSynchronize(stream);
	cudaFree(device);
	return cudaDeviceSynchronize();
}
