"""What hardware/torch_job.py uses of PyTorch, on the stand-in driver and CUPTI.

It shows that the checks against PyTorch's profiler run, and nothing about PyTorch.
"""

import ctypes
import functools
import json
from ctypes import byref, c_size_t, c_uint64, c_void_p
from types import SimpleNamespace

KERNEL_US, COPY_BYTES = 100, 1 << 20
KERNELS = {
    "gemm": "gemm",
    "_Z4fillIfEvPT_": "void fill<float>(float*)",
    "_Z6updatePf": "update(float*)",
}

driver = ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
cupti = ctypes.CDLL("libcupti.so.13")
nvtx = ctypes.CDLL("libnvtx3interop.so.1")
context, module, device, pinned = (c_void_p() for _ in range(4))
driver.cuInit(0)
driver.cuDevicePrimaryCtxRetain(byref(context), 0)
driver.cuCtxSetCurrent(context)
driver.cuModuleLoadData(byref(module), b"")
driver.cuMemAlloc_v2(byref(device), c_size_t(COPY_BYTES))
driver.cuMemAllocHost_v2(byref(pinned), c_size_t(COPY_BYTES))
work = []


def launch(name):
    function, duration = c_void_p(), c_uint64(1000 * KERNEL_US)
    driver.cuModuleGetFunction(byref(function), module, name.encode())
    parameters = (c_void_p * 1)(ctypes.addressof(duration))
    shape = [1, 1, 1, 32, 1, 1, 0, None]
    assert driver.cuLaunchKernel(function, *map(c_void_p, shape), parameters, None) == 0
    work.append({"cat": "kernel", "name": KERNELS[name], "dur": KERNEL_US})


class Thing:
    """A tensor, a layer or an optimizer."""

    def __init__(self, *arguments, **options):
        pass

    def same(self):
        return self

    parameters = pin_memory = square = mean = zero_grad = same

    def cuda(self, non_blocking=False):
        if non_blocking:
            driver.cuMemcpyHtoDAsync_v2(device, pinned, c_size_t(COPY_BYTES), None)
            work.append({"cat": "gpu_memcpy", "name": "Memcpy HtoD (Pinned -> Device)", "dur": 52})
        return self

    def __call__(self, batch):
        launch("gemm")
        return batch

    def backward(self):
        launch("_Z4fillIfEvPT_")

    def step(self):
        launch("_Z6updatePf")


@functools.cache
def has_cupti():
    """PyTorch subscribes once. If that is refused, it profiles only the CPU from then on."""
    return cupti.sim_profiler_subscribe(0) == 0


class Profile:
    def __init__(self, activities):
        pass

    def start(self):
        work.clear()
        if has_cupti():
            cupti.sim_profiler_register(0)
            cupti.sim_profiler_start(0)

    def stop(self):
        """It has as many events as CUPTI gave it records."""
        self.events = work[: cupti.sim_profiler_stop(0)] if has_cupti() else []

    def export_chrome_trace(self, path):
        with open(path, "w") as trace:
            json.dump({"traceEvents": self.events}, trace)


__version__, version = "stand-in", SimpleNamespace(cuda="13.0")
randn = Thing
nn = SimpleNamespace(Sequential=Thing, Linear=Thing, GELU=Thing)
optim = SimpleNamespace(SGD=Thing)
profiler = SimpleNamespace(profile=Profile, ProfilerActivity=SimpleNamespace(CUDA=1))
cuda = SimpleNamespace(
    is_available=lambda: True,
    synchronize=driver.cuCtxSynchronize,
    nvtx=SimpleNamespace(
        range_push=lambda name: nvtx.nvtxRangePushA(name.encode()), range_pop=nvtx.nvtxRangePop
    ),
)
