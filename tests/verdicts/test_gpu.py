"""Jobs on the stand-ins for CUDA, CUPTI and NVML. They say nothing about a real GPU."""

import json

import made_up_pci
import pytest
import simulated
import simulated_nvml
from harness import report

host = simulated_nvml.host
ADDRESS = "0000:3b:00.0"
POWER_CAP, HW_THERMAL = 0x4, 0x40


@pytest.fixture
def job(start):
    def start_job(kind, *arguments, **settings):
        env = simulated.environment(simulated.cupti(), **{"SIM_SPINS": 1} | settings)
        return start(simulated.job_program(name="bottlenecks"), kind, *arguments, env=env)

    return start_job


@pytest.fixture
def judge(host, record, expect):
    """Gives the verdict, if it is the one that was wanted. `meanwhile` runs while recording."""

    def record_and_score(targets, wanted, traced=True, meanwhile=None):
        host.list_users(targets[0])
        options = ["--pid", ",".join(str(target.pid) for target in targets), "--format", "none"]
        options += ["--gpu"] * traced + ([] if meanwhile else ["-d", "500ms"])
        recording = record(*options, **host.options())
        if meanwhile:
            meanwhile()
        result = (recording.stop() if meanwhile else recording.wait()).report
        return result["verdict"] if expect(result, wanted, group="stand-ins") else None

    return record_and_score


def said(verdict):
    return " ".join([verdict["headline"], *verdict["evidence"], *verdict["recommendations"]])


@pytest.mark.parametrize(
    "kind, wanted, words",
    [
        ("kernels", "gpu_compute", "gemm"),
        ("busy_host_then_event", "gpu_compute", "gemm"),
        ("scalar_result", "gpu_compute", "gemm"),
        ("backward_thread", "gpu_compute", "gemm"),
        ("hidden_kernels", "cpu_compute", "overlaps GPU work"),
        ("slow_producer", "input_pipeline", "leaves the GPU idle"),
        ("tiny_kernels", "gpu_launch", "CUDA graph"),
        ("pageable_copies", "pcie_transfer", "pin_memory"),
        ("exposed_collective", "collective", "ncclDevKernel_AllReduce"),
    ],
)
def test_traced(kind, wanted, words, job, judge):
    if verdict := judge([job(kind)], wanted):
        assert words in said(verdict)


@pytest.mark.parametrize(
    "kind, share",
    [("hidden_copies", "memory_transfer_pct"), ("hidden_collective", "collective_comm_pct")],
)
def test_communication_behind_compute(kind, share, job, judge):
    if verdict := judge([job(kind)], "gpu_compute"):
        assert verdict["overlap_pct"] > 70 and verdict[share] > 30
        assert 0.8 < verdict["compute_to_comm_ratio"] < 1.4


def test_a_full_queue(job, judge):
    if verdict := judge([job("never_synchronizes", SIM_QUEUE_DEPTH=600)], "gpu_compute"):
        assert verdict["share"] > 0.9


@pytest.mark.parametrize(
    "kind, wanted",
    [
        ("busy_host_then_event", "gpu_compute"),
        ("pageable_copies", "pcie_transfer"),
        ("tiny_kernels", "gpu_launch"),
    ],
)
def test_calls_alone(kind, wanted, job, judge):
    if verdict := judge([job(kind)], wanted, traced=False):
        assert any("--gpu" in advice for advice in verdict["recommendations"])
        assert verdict["memory_transfer_pct"] is verdict["compute_to_comm_ratio"] is None


@pytest.mark.parametrize(
    "kind, wanted",
    [("kernel", "gpu_compute"), ("transfer", "pcie_transfer"), ("collective", "collective")],
)
def test_declared(kind, wanted, job, judge):
    judge([job(f"declared_{kind}")], wanted, traced=False)


def test_one_of_four_ranks_has_more_work(job, judge):
    ranks = [job("uneven_ranks", rank, SIM_DEVICES=4, SIM_SPINS=0) for rank in range(4)]
    if verdict := judge(ranks, "straggler"):
        assert f"process {ranks[2].pid} " in verdict["headline"]


@pytest.mark.parametrize(
    "reasons, mhz, traced, wanted",
    [
        (HW_THERMAL, 900, True, "gpu_throttled"),
        (POWER_CAP, 700, False, "gpu_throttled"),
        (POWER_CAP, 1700, True, "gpu_compute"),
    ],
    ids=["hot", "low_power_limit", "usual_power_limit"],
)
def test_lowered_clocks(reasons, mhz, traced, wanted, host, job, judge):
    host.set(reasons=reasons, sm_clock=mhz)
    if verdict := judge([job("kernels")], wanted, traced):
        assert f"{mhz} of 1980 MHz" in said(verdict)


@pytest.mark.parametrize(
    "kind, lanes, wanted, words",
    [
        ("pinned_copies", 8, "pcie_link", "32 GT/s x8 of a possible 32 GT/s x16"),
        ("pinned_copies", 16, "pcie_transfer", "at 32% of the PCIe path's rate"),
        ("kernels", 8, "gpu_compute", "gemm"),
    ],
    ids=["narrow", "sound", "narrow_but_unused"],
)
def test_link(kind, lanes, wanted, words, host, job, judge):
    host.load_driver()
    slot = host.pci.slot(can=(32, 16))
    slot.add(made_up_pci.GPU, can=(32, 16), runs=(32, lanes), address=ADDRESS)
    if verdict := judge([job(kind)], wanted):
        assert words in said(verdict)


def test_a_link_with_errors(host, job, judge):
    host.load_driver()
    port = host.pci.slot(can=(32, 16)).count_errors(BadTLP=0)
    port.write(f"{port.address}:pcie002/driver", "aer")
    gpu = port.add(made_up_pci.GPU, can=(32, 16), address=ADDRESS)
    gpu.count_errors(BadTLP=0)

    def count_errors():
        gpu.count_errors(BadTLP=500)
        host.wait_for(simulated_nvml.ACTIVITY, more=4)

    if verdict := judge([job("pinned_copies")], "pcie_link", meanwhile=count_errors):
        assert "500 PCIe errors" in said(verdict)


def test_a_trace_in_pytorchs_format_has_no_thread_states(tmp_path, expect):
    """Made up here: the backward thread launches, and the step's thread waits in `.item()`."""

    def span(cat, name, pid, tid, ts, dur, **args):
        return dict(ph="X", cat=cat, name=name, pid=pid, tid=tid, ts=ts, dur=dur, args=args)

    events = []
    for step in range(10):
        at, gemm, nccl = 100_000 * step, 2 * step + 1, 2 * step + 2
        events += [
            span("user_annotation", f"ProfilerStep#{step}", 50, 50, at, 100_000),
            span("cuda_runtime", "cudaLaunchKernel", 50, 51, at + 10_000, 5, correlation=gemm),
            span("cuda_runtime", "cudaLaunchKernel", 50, 51, at + 11_000, 5, correlation=nccl),
            span("kernel", "gemm", 0, 7, at + 10_000, 30_000, correlation=gemm),
            span("kernel", "ncclDevKernel_AllReduce", 0, 8, at + 20_000, 80_000, correlation=nccl),
            span("cuda_runtime", "cudaStreamSynchronize", 50, 50, at + 70_000, 30_000),
        ]
    trace = tmp_path / "trace.json"
    trace.write_text(json.dumps({"schemaVersion": 1, "traceEvents": events}))
    result = report(trace)
    expect(result, "collective", group="stand-ins")
    figures = ("share", "collective_comm_pct", "overlap_pct", "compute_to_comm_ratio")
    assert [result["verdict"][key] for key in figures] == pytest.approx([0.6, 80, 25, 0.375])
