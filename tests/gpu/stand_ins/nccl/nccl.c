/* Just enough of NCCL for hardware/nccl_job.py. The real one makes no communicator without a GPU.
 */
#include <nccl.h>

static struct ncclComm {
	int rank;
} communicators[8];

ncclResult_t ncclCommInitAll(ncclComm_t *made, int count, const int *devices)
{
	for (int rank = 0; rank < count; rank++)
		made[rank] = &communicators[rank];
	return ncclSuccess;
}

static ncclResult_t check(ncclComm_t communicator)
{
	return communicator ? ncclSuccess : ncclInvalidArgument;
}

ncclResult_t ncclGroupStart(void)
{
	return check(communicators);
}

ncclResult_t ncclGroupEnd(void)
{
	return check(communicators);
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type,
			   ncclRedOp_t reduction, ncclComm_t communicator, cudaStream_t stream)
{
	return check(communicator);
}

ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer,
		      ncclComm_t communicator, cudaStream_t stream)
{
	return check(communicator);
}

ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int peer,
		      ncclComm_t communicator, cudaStream_t stream)
{
	return check(communicator);
}
