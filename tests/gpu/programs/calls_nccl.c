/* Without a GPU there is no communicator, and NCCL refuses each of these. */
#include <nccl.h>

long work(void)
{
	cudaStream_t stream = (cudaStream_t)0x5000;
	static float values[1];

	ncclGroupStart();
	ncclSend(values, 10, ncclBfloat16, 3, NULL, stream);
	ncclRecv(values, 20, ncclInt64, 2, NULL, stream);
	ncclGroupEnd();
	pncclAllGather(values, values, 30, ncclUint8, NULL, stream);
	return ncclAllReduce(values, values, 1000, ncclFloat32, ncclSum, NULL, stream);
}
