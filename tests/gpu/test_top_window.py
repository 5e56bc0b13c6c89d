"""A window of `top` that begins after the GPU, its kernels and its clocks were described."""

import pytest
import simulated_nvml as nvml
from terminal import Frames

host = nvml.host
GEMM = "gemm(float const*, int)"


def test_a_later_window_still_knows_the_gpu_and_its_kernels(jobs, host, tmp_path):
    job = jobs()
    host.list_users(job)
    options = ["--gpu", "--sources", "cupti,cuda,nvml", "--window", "1s", "--format", "none"]
    top = Frames(tmp_path / "out", "--pid", job.pid, *options, **host.options())
    job.do("launch _Z4gemmPKfi 7 70000", "sync")
    top.wait_for(GEMM)
    top.wait_for("Simulated H100", times=3)
    job.do("launch _Z4gemmPKfi 3 70000", "sync")
    result = top.stop()

    counts = {op["name"]: op["count"] for op in result["ops"]}
    assert counts[GEMM] == counts["cuLaunchKernel"] == 3
    assert {source["status"] for source in result["sources"]} == {"ok"}
    gpu = result["gpus"][0]
    assert gpu["kernel_ns"] == pytest.approx(3 * 70000, rel=0.05)
    assert gpu["utilization"] == pytest.approx(0.9)
    assert (gpu["memory_bytes"], gpu["sm_count"], gpu["used_by_target"]) == (80 << 30, 132, True)
