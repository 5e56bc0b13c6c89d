"""Uses NVIDIA's Python package once, and then waits for its input to end."""

import sys

import nvtx


@nvtx.annotate()
def step():
    with nvtx.annotate("load", domain="data", category="io", payload=3):
        nvtx.mark("saved")


epoch = nvtx.start_range("epoch")
step()
nvtx.end_range(epoch)
print("ready", flush=True)
sys.stdin.read()
