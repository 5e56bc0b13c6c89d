"""The nvml source, against known work and nvidia-smi."""

import time

from harness import run
from machine import attempt
from rig import is_close
from workload import SMALL, ask, assert_whole


def record_for(rig, command, seconds=4):
    """Returns the row of the GPU that did the work, and how many commands ran in a second."""
    target = rig.start_program("driver")
    recording = rig.record("--pid", target.pid, "--sources", "nvml")
    start, count = time.monotonic(), 0
    while time.monotonic() < start + seconds:
        ask(target, command, 100)
        count += 100
    rate = count / (time.monotonic() - start)
    gpus = recording.stop().report["gpus"]
    rig.fact(f"GPUs: {gpus}")
    assert_whole(recording, "nvml")
    used = [gpu for gpu in gpus if gpu["used_by_target"]] or gpus
    return max(used, key=lambda gpu: gpu["utilization"] or 0), rate


def test_a_busy_gpu(rig):
    gpu, _ = record_for(rig, "fill")
    assert gpu["name"] in rig.machine.gpus and gpu["state"] == "ok"
    assert gpu["mig"] or gpu["utilization"] > 0.5
    assert 0 < gpu["sm_clock_mhz"] <= gpu["max_sm_clock_mhz"]
    assert 0 < gpu["peak_memory_bytes"] <= gpu["memory_bytes"]
    assert gpu["xid_errors"] in (0, None)
    if not rig.machine.is_simulated:
        assert gpu["used_by_target"] is not False
        query = ["--query-gpu=uuid,memory.total", "--format=csv,noheader,nounits"]
        found, answer = attempt("nvidia-smi", "-i", gpu["address"], *query)
        rig.need(found, f"nvidia-smi failed: {answer}")
        assert answer.strip() == f"{gpu['uuid']}, {gpu['memory_bytes'] >> 20}"


def test_pcie_traffic_has_the_right_direction_and_unit(rig):
    gpu, rate = record_for(rig, "pinned")
    rig.need(gpu["pcie_to_device_bytes_per_s"] is not None, "this GPU does not measure it")
    rig.fact(f"copied {rate * SMALL:.3g} bytes a second")
    assert gpu["pcie_to_device_bytes_per_s"] > gpu["pcie_from_device_bytes_per_s"]
    rig.assert_timing(is_close(gpu["pcie_to_device_bytes_per_s"], rate * SMALL, 0.5))


def test_gpu_processes_finds_a_job(rig):
    """A dry run, since the host's other GPU processes are not ours to record."""
    rig.need_uprobes()
    target = rig.start_program("driver")
    listing = run("--gpu-processes", "--sources", "cuda", "--dry-run").stdout
    assert f"pid {target.pid}" in listing
