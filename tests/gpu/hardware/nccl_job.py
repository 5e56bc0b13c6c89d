"""Has the host's NCCL do a round of calls on each GPU, for each line that gives a count."""

import ctypes
import os
import sys
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path

FLOAT32, SUM = 7, 0


def find_nccl():
    """The one that pip installs with a framework, or else the system's."""
    packaged = [Path(folder, "nvidia/nccl/lib/libnccl.so.2") for folder in sys.path]
    return ctypes.CDLL(str(next(filter(Path.exists, packaged), "libnccl.so.2")))


def check(result):
    assert result == 0, f"error {result}"


def open_gpu(driver, index):
    context, memory = c_void_p(), c_void_p()
    check(driver.cuDevicePrimaryCtxRetain(byref(context), index))
    check(driver.cuCtxSetCurrent(context))
    check(driver.cuMemAlloc_v2(byref(memory), c_size_t(8 << 20)))
    return context, memory


def main(ranks):
    # NCCL prints too, and even within a process it meets over a socket.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    os.environ.update(NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1", NCCL_RAS_ENABLE="0")
    driver, nccl = ctypes.CDLL("libcuda.so.1"), find_nccl()
    check(driver.cuInit(0))
    gpus = [open_gpu(driver, rank) for rank in range(ranks)]
    communicators = (c_void_p * ranks)()
    check(nccl.ncclCommInitAll(communicators, ranks, None))
    print("ready", file=answers)
    for line in sys.stdin:
        count = c_size_t(int(line))
        check(nccl.ncclGroupStart())
        for (_, memory), handle in zip(gpus, map(c_void_p, communicators)):
            check(nccl.ncclAllReduce(memory, memory, count, FLOAT32, SUM, handle, None))
        check(nccl.ncclGroupEnd())
        check(nccl.ncclGroupStart())
        for rank, ((_, memory), handle) in enumerate(zip(gpus, map(c_void_p, communicators))):
            inbox = c_void_p(memory.value + (4 << 20))
            check(nccl.ncclSend(memory, count, FLOAT32, (rank + 1) % ranks, handle, None))
            check(nccl.ncclRecv(inbox, count, FLOAT32, (rank - 1) % ranks, handle, None))
        check(nccl.ncclGroupEnd())
        for context, _ in gpus:
            check(driver.cuCtxSetCurrent(context) or driver.cuCtxSynchronize())
        print(*map(hex, communicators), file=answers)


if __name__ == "__main__":
    if sys.argv[1] == "find":
        find_nccl()
    else:
        main(int(sys.argv[1]))
