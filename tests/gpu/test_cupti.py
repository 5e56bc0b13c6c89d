"""--gpu: what is recorded, and on which clock. Only the driver and CUPTI are stand-ins."""

import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
import simulated
import toolkits
from harness import run, wait_until
from tracing import assert_whole, calls_of, kernel_names, warnings

KERNEL_ARGS = {"registers": 40, "static_shared": 1024, "dynamic_shared": 512}


def assert_kernels_follow_calls(recording, duration_us):
    """On an idle stand-in, a kernel starts 5 us after some moment within its call."""
    calls, kernels = calls_of(recording), recording.spans("kernel")
    assert kernels
    for kernel in kernels:
        call = calls[kernel["args"]["correlation"]]
        assert call["ts"] < kernel["ts"] < call["ts"] + call["dur"] + 10
        assert kernel["dur"] == pytest.approx(duration_us, rel=1e-3)


@pytest.mark.parametrize(
    "version",
    [
        pytest.param(version, marks=[pytest.mark.guest] * (version == toolkits.MAIN))
        for version in toolkits.VERSIONS
    ],
)
def test_every_kind_of_work_in_each_toolkits_layout(jobs, trace, version):
    job = jobs(version)
    recording = trace(job)
    job.do("launch _Z4gemmPKfi 3 70000", "stream 1", "copy HtoD 1000000", "memset 4000")
    job.do("copy DtoH-pageable 2000000", "copy DtoD 3000", "copy PtoP 5000", "stream 2", "graph")
    job.do("sync", "device 1", "launch plain", "sync")
    assert_whole(recording.stop())

    work = [s for cat in ("kernel", "gpu_memcpy", "gpu_memset") for s in recording.spans(cat)]
    calls = calls_of(recording)
    seen = Counter(
        (s["name"], s["args"]["device"], s["args"]["stream"], s["args"].get("bytes"))
        + ("graph" in s["args"], calls[s["args"]["correlation"]]["name"])
        for s in work
    )
    assert seen == {
        ("gemm(float const*, int)", 0, 7, None, False, "cuLaunchKernel"): 3,
        ("Memcpy HtoD (Pinned -> Device)", 0, 13, 1000000, False, "cuMemcpyHtoDAsync_v2"): 1,
        ("Memset (Device)", 0, 13, 4000, False, "cuMemsetD8Async"): 1,
        ("Memcpy DtoH (Device -> Pageable)", 0, 13, 2000000, False, "cuMemcpyDtoHAsync_v2"): 1,
        ("Memcpy DtoD (Device -> Device)", 0, 13, 3000, False, "cuMemcpyDtoDAsync_v2"): 1,
        ("Memcpy PtoP (Device -> Device)", 0, 13, 5000, False, "cuMemcpyPeerAsync"): 1,
        ("Memset (Device)", 0, 14, 4096, True, "cuGraphLaunch"): 1,
        ("node", 0, 14, None, True, "cuGraphLaunch"): 2,
        ("Memcpy DtoH (Device -> Pinned)", 0, 14, 4096, True, "cuGraphLaunch"): 1,
        ("plain", 1, 7, None, False, "cuLaunchKernel"): 1,
    }
    assert len({(s["pid"], s["tid"]) for s in work}) == 4
    gemm = recording.spans(name="gemm(float const*, int)")[0]
    assert gemm["dur"] == pytest.approx(70, rel=1e-3)
    assert gemm["args"] | KERNEL_ARGS | {"grid": "8,2,1", "block": "128,1,1"} == gemm["args"]
    assert recording.spans(name="Memcpy PtoP (Device -> Device)")[0]["args"]["to_device"] == 1
    assert job.finish() == 0


def test_the_gpu_is_described(jobs, trace):
    job = jobs(SIM_DEVICES=1)
    recording = trace(job)
    job.do("launch one", "sync")
    (gpu,) = recording.stop().report["gpus"]
    assert gpu == gpu | {
        "address": "0000:3b:00.0",
        "name": "Simulated H100",
        "uuid": "GPU-00102030-4050-6070-8090-a0b0c0d0e0f0",
        "memory_bytes": 80 << 30,
        "sm_count": 132,
        "compute_major": 9,
        "compute_minor": 0,
        "memory_bytes_per_s": 3_352_320_000_000,
    }


def test_a_runtime_call_and_the_drivers_inside_it_are_one(jobs, trace):
    job = jobs(runtime=1)
    recording = trace(job)
    job.do("launch one", "sync", "memset 64", "sync")
    names = sorted(call["name"] for call in calls_of(recording.stop()).values())
    assert names == ["cuMemsetD8Async", "cudaLaunchKernel"]
    assert_kernels_follow_calls(recording, 20)


def test_a_flood_from_several_threads_is_all_there(jobs, trace):
    job = jobs()
    recording = trace(job)
    job.do("busy 3", "launch many 30000 100", "rest", "sync")
    assert_whole(recording.stop())
    assert len(recording.spans("kernel")) == len(calls_of(recording)) == int(job.ask("launches"))


def test_odd_names(jobs, trace):
    job = jobs()
    recording = trace(job)
    names = ['"\\<b>%s%n', "x" * 4000, "_Zbroken"]
    job.do(*(f"launch {name}" for name in names), "launch nameless", "sync")
    assert kernel_names(recording.stop()) == [*names, "unnamed kernel"]


@pytest.mark.parametrize("ppm", [-400, 1_500_000], ids=["drift", "a counter of cycles"])
def test_a_clock_with_another_rate(jobs, trace, ppm):
    job = jobs(drift_ppm=ppm)
    recording = trace(job)
    for _ in range(5):
        job.do("launch one 1 1000000", "sync", "sleep 60")
    assert_whole(recording.stop())
    assert_kernels_follow_calls(recording, 1000)
    assert "wall clock" not in warnings(recording)


@pytest.mark.parametrize("at_once", [0, 1], ids=["stamped late", "stamped at once"])
@pytest.mark.parametrize("ms", [3_600_000, -3_600_000])
def test_a_step_of_the_wall_clock(jobs, trace, ms, at_once):
    job = jobs(own=True, stamp_at_once=at_once)
    recording = trace(job)
    job.do("launch early 1 100000", "sync", "sleep 150", "launch before 1 100000", "sync")
    job.do("stream 1", "copy HtoD-pageable 60000000")
    job.call("sim_cupti_step_clock", ms)
    job.do("sync", "launch after 1 100000", "sync")
    assert_whole(recording.stop())
    assert kernel_names(recording) == ["early", "before", "after"]
    assert_kernels_follow_calls(recording, 100)
    assert recording.spans("gpu_memcpy")[0]["dur"] == pytest.approx(12000, rel=1e-3)
    assert "wall clock" in warnings(recording)


@pytest.mark.parametrize("unsettled", [1, 2], ids=["no time", "another clock"])
def test_a_clock_that_settles_only_with_the_first_work(jobs, trace, unsettled):
    job = jobs(unsettled=unsettled)
    recording = trace(job)
    job.do("sleep 150", "launch first 1 100000", "sync")
    assert_whole(recording.stop())
    assert_kernels_follow_calls(recording, 100)
    assert "wall clock" not in warnings(recording)
    job.assert_detaches()


def test_a_container_with_its_own_thread_ids_and_clocks(jobs, record):
    clocks = ["--time", "--boottime", "5000", "--monotonic", "7000"]
    job = jobs(wrapper=["unshare", "--pid", "--fork", "--mount-proc", *clocks])
    pid = int(Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text())
    recording = record("--pid", pid, "--gpu", "--sources", "cupti,scopes")
    job.do("busy 1")
    wait_until(lambda: int(job.ask("launches")))
    job.do("rest", "steps 2")
    assert_whole(recording.stop())
    calls = calls_of(recording)
    threads = {k["name"]: calls[k["args"]["correlation"]]["tid"] for k in recording.spans("kernel")}
    assert threads["reduce<float>(float*)"] == pid
    assert threads["busy"] not in (pid, 2, 3, 4, 5, 6)
    scopes = [k["args"]["scope"] for k in recording.spans("kernel") if k["name"] != "busy"]
    assert scopes == ["forward", "forward", "backward"] * 2


FAULTS = ["zero_times", "reversed", "long_before_launch", "in_the_future", "dropped"]


def test_dropped_and_impossible_records_are_counted(jobs, trace):
    job = jobs()
    recording = trace(job)
    job.do("sleep 30", "launch just_before_launch")
    job.do(*(f"launch {fault} {2**i}" for i, fault in enumerate(FAULTS)))
    job.do("launch good", "sync", "sleep 500")
    recording.stop()
    assert kernel_names(recording) == ["just_before_launch", "good"]
    assert recording.spans("kernel")[0]["args"]["before_launch_ns"] > 0
    assert recording.source("cupti")["lost"] == 2 ** len(FAULTS) - 1
    assert "impossible" in recording.summary
    assert "dropped inside a target" in recording.summary
    assert "--buffer-size" not in recording.summary


def test_a_buffer_that_cannot_be_read_to_its_end(jobs, trace):
    job = jobs()
    recording = trace(job)
    job.do("launch good", "launch invalid_kind", "sync")
    assert kernel_names(recording.stop()) == ["good"]
    assert recording.source("cupti")["status"] == "partial"
    assert "CUPTI_ERROR_INVALID_KIND" in recording.source("cupti")["reason"]


def test_another_layout_in_a_later_release_is_not_followed(jobs, trace):
    job = jobs("13.5", api_version=130900)
    recording = trace(job)
    job.do("launch other_layout 2", "launch good", "sync")
    assert kernel_names(recording.stop()) == ["good"]
    assert recording.source("cupti")["lost"] == 2
    assert job.finish() == 0


@pytest.mark.parametrize("version", ["12.1", toolkits.MAIN])
def test_buffers_that_pile_up_behind_slow_work_are_taken_back(jobs, trace, version):
    job = jobs(version, buffer_records=1)
    recording = trace(job)
    job.do("launch slow 200 10000000", "sync")
    lost = recording.stop().source("cupti")["lost"]
    assert lost > 0
    assert len(recording.spans("kernel")) + lost == 200
    assert "too many of CUPTI's buffers" in warnings(recording)
    assert job.finish() == 0


def test_work_that_outlasts_the_recording(jobs, trace):
    job = jobs()
    recording = trace(job)
    job.do("launch good", "sync", "stream 1", "launch hung 3 900000000000")
    job.do("stream 2", "launch never_ends 1 900000000000", "sleep 5")
    assert kernel_names(recording.stop()) == ["good", "never_ends"]
    assert recording.spans("kernel")[1]["args"]["unfinished"]
    assert "3 in all, beginning with hung" in warnings(recording)


def test_the_duration_counts_from_when_cupti_is_ready(jobs, trace):
    job = jobs(start_ms=2500)
    job.do("busy 1")
    began = time.monotonic()
    recording = trace(job, "--duration", "500ms")
    assert time.monotonic() - began > 2.5
    assert_whole(recording.wait())
    assert "waiting for the agent" in recording.stderr
    assert recording.report["duration_ns"] == 500_000_000
    assert recording.spans("kernel")


def test_cuda_that_starts_during_the_recording(jobs, trace):
    job = jobs(own=True, GPU_JOB_COLD=1, start_ms=300)
    recording = trace(job)
    job.do("sleep 200")
    assert not job.agent_threads()
    job.do("init", "launch missed")
    job.wait_until_traced()
    job.do("launch seen", "sync")
    assert kernel_names(recording.stop())[-1] == "seen"
    assert recording.source("cupti")["status"] == "partial"
    assert "as CUPTI was not ready" in recording.source("cupti")["reason"]


def test_a_launched_command(record):
    commands = ["busy 1", "sleep 3000", "rest", "launch last", "sync"]
    environment = simulated.environment(simulated.cupti())
    recording = record("--gpu", "--", simulated.job_program(), *commands, env=environment)
    assert kernel_names(recording.wait())[-1] == "last"


def test_an_exec_keeps_the_two_programs_apart(jobs, trace):
    job = jobs(own=True)
    recording = trace(job)
    job.do("launch first 50", "sync", "sleep 1000")
    assert job.ask("exec") == "ready"
    job.wait_until_traced()
    job.do("launch second 50", "sync")
    calls = calls_of(recording.stop())
    assert kernel_names(recording) == ["first"] * 50 + ["second"] * 50
    for kernel in recording.spans("kernel"):
        assert calls[kernel["args"]["correlation"]]["args"]["kernel"] == kernel["name"]


def test_two_processes(jobs, record):
    first, second = jobs(), jobs("12.9", drift_ppm=300)
    recording = record("--pid", f"{first.pid},{second.pid}", "--gpu")
    first.do("launch one", "sync")
    second.do("launch two", "sync")
    assert_whole(recording.stop())
    assert sorted(kernel_names(recording)) == ["one", "two"]


def test_a_process_without_cuda_is_left_alone(jobs, trace):
    job = jobs(GPU_JOB_COLD=1)
    recording = trace(job).stop()
    assert recording.source("cupti")["status"] == "unavailable"
    assert "no target was seen to use CUDA" in recording.stderr
    assert "ebprof-agent" not in Path(f"/proc/{job.pid}/maps").read_text()


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["-d", "10ms"], 0, "recording"),
        (["--gpu", "--dry-run"], 0, "the agent, loaded by ptrace, for cupti"),
        (["--sources", "+cupti"], 2, "add --gpu"),
        (["--cupti", "/lib"], 2, "add --gpu"),
        (["--gpu", "--read-only"], 2, "--gpu needs the agent"),
    ],
)
def test_what_loads_no_agent(jobs, tmp_path, options, status, words):
    job = jobs()
    output = {"stdin": subprocess.DEVNULL, "check": False}
    result = run("--pid", job.pid, "-o", tmp_path / "out", *options, **output)
    assert result.returncode == status
    assert words in result.stdout + result.stderr
    assert "ebprof-agent" not in Path(f"/proc/{job.pid}/maps").read_text()
