"""Calls that succeed, nest, wait and end awkwardly, on the stand-in driver."""

import contextlib
import itertools

import calls_programs as programs
import pytest
from flights import Flight
from harness import report, run, spans, wait_until
from simulated import Job
from viewers import XProf

MIB = 2**20
GPU_CALLS = ("cuda_runtime", "cuda_driver", "nccl")


@pytest.fixture
def job(request):
    started = Job()
    started.do(f"load {programs.layers(*getattr(request, 'param', '').split())}")
    yield started
    started.kill()


@pytest.fixture
def attach(record, job):
    return lambda *options: record("--pid", job.pid, "--sources", "cuda,hip,nccl", *options)


def calls_of(recording):
    calls = [span for span in recording.spans() if span["cat"] in GPU_CALLS]
    return sorted(calls, key=lambda span: span["ts"])


def named(recording):
    return [(span["cat"], span["name"]) for span in calls_of(recording)]


@pytest.mark.guest
def test_driver_calls(job, attach):
    recording = attach()
    job.do("stream 1", "launch _Z4gemmPKfS0_Pfi 1 50000000", "copy HtoD 4096", "memset 100", "sync")
    launch, copy, memset, sync = calls_of(recording.stop())
    stream = launch["args"]["stream_handle"]
    assert launch["args"] == {
        "kernel": "gemm(float const*, float const*, float*, int)",
        **{"grid": "8,2,1", "block": "128,1,1", "dynamic_shared": 512},
        **{"stream_handle": stream, "result": 0},
    }
    assert (copy["name"], copy["cat"]) == ("cuMemcpyHtoDAsync", "cuda_driver")
    assert copy["args"] == {
        "bytes": 4096,
        "direction": "HtoD",
        "stream_handle": stream,
        "result": 0,
    }
    assert (memset["args"]["bytes"], sync["name"]) == (100, "cuCtxSynchronize")
    assert sync["ts"] + sync["dur"] >= launch["ts"] + 50_000


@pytest.mark.parametrize("length", [255, 256, 4000])
def test_a_long_name_is_whole(job, attach, length):
    recording = attach()
    job.do(f"launch {'k' * length}")
    assert [span["args"]["kernel"] for span in calls_of(recording.stop())] == ["k" * length]


def test_a_function_from_before_the_attach_is_said_to_be_unknown(job, attach):
    job.do("call keep_a_function")
    recording = attach()
    job.do("launch other", "call launch_it", "call launch_it")
    launches = [span["args"] for span in calls_of(recording.stop())]
    assert [args.get("kernel") for args in launches] == ["other", None, None]
    assert [args.get("unreadable") for args in launches] == [None, "kernel", "kernel"]
    assert "name is unknown for 2 of the launches" in recording.source("cuda")["reason"]


@pytest.mark.guest
def test_the_driver_is_hidden_under_the_runtime_but_not_under_nccl(job, attach):
    recording = attach()
    job.do("call through_the_runtime", "call through_nccl")
    assert named(recording.stop()) == [
        ("cuda_runtime", "cudaMalloc"),
        ("cuda_runtime", "cudaFree"),
        ("cuda_driver", "cuCtxSynchronize"),
        ("nccl", "ncclAllReduce"),
        ("cuda_driver", "cuLaunchKernel"),
    ]
    *_, collective, launch = calls_of(recording)
    assert launch["ts"] + launch["dur"] <= collective["ts"] + collective["dur"]
    assert launch["args"]["kernel"] == "ncclDevKernel"
    assert {span["args"]["result"] for span in calls_of(recording)} == {0}


def test_a_stripped_static_runtime_leaves_the_driver(job, attach):
    library = programs.link(programs.runtime_object(), *programs.static(), "-s", name="kernels.so")
    job.do(f"load {library}")
    recording = attach()
    job.ask("call work")
    job.do("memset 100")
    assert named(recording.stop()) == [("cuda_driver", "cuMemsetD8Async")]
    assert "such as kernels.so, show only their calls to the driver" in recording.summary


@pytest.mark.parametrize("job", ["", "-static-libstdc++ -static-libgcc"], indirect=True)
def test_an_exception_passes_through_a_call(job, attach):
    recording = attach()
    job.do("call throw_and_catch")
    thrown, returned = (span["args"] for span in calls_of(recording.stop()))
    assert thrown == {"bytes": 100, "unfinished": True}
    assert returned == {"bytes": 200, "result": 0}


def test_an_exception_passes_through_a_wrapper_that_ends_with_a_jump(job, attach):
    recording = attach()
    assert [job.ask(f"call throw_from_a_wrapper {which}") for which in (0, 1)] == ["9", "9"]
    assert [(span["name"], span["args"]) for span in calls_of(recording.stop())] == [
        ("hipMemset", {"bytes": 100, "result": 0})
    ] * 2
    assert "would stop its exceptions; so for 1 other" in recording.source("hip")["reason"]


def test_a_call_that_ends_with_a_jump_has_its_result(job, attach):
    recording = attach()
    assert job.ask("call through_a_table") == "7"
    assert [span["args"] for span in calls_of(recording.stop())] == [{"result": 7}]


@pytest.mark.guest
def test_a_call_that_starts_as_the_real_drivers_do(job, attach):
    recording = attach()
    assert job.ask("call through_a_branch") == "7"
    assert [span["args"] for span in calls_of(recording.stop())] == [{"bytes": 100, "result": 7}]


def test_a_call_that_is_left_by_longjmp_hides_nothing(job, attach):
    recording = attach()
    job.do("call jump_out")
    left, later = calls_of(recording.stop())
    assert (left["name"], left["args"]["unfinished"]) == ("cudaEventSynchronize", True)
    assert (later["name"], later["args"]["result"]) == ("cudaStreamSynchronize", 0)


@pytest.mark.guest
def test_a_return_probe_survives_a_backtrace_a_fork_and_a_fiber(job, attach):
    recording = attach()
    job.do("call unwind_inside", "call call_from_a_fiber", "call fork_inside")
    calls = [span for span in calls_of(recording.stop()) if span["pid"] == job.pid]
    assert [span["args"].get("result") for span in calls] == [0, 0, 0]


def hang(job):
    job.tell("call hang_a_thread")
    assert {job.read(), job.read()} == {"0", "waiting"}


@pytest.mark.parametrize("ending", ["the recording", "the process"])
def test_a_call_that_never_returns_is_unfinished(job, attach, ending):
    recording = attach()
    hang(job)
    if ending == "the process":
        job.kill()
    (call,) = calls_of(recording.stop() if ending == "the recording" else recording.wait())
    assert call["args"] == {"stream_handle": "0x1", "unfinished": True}
    assert call["tid"] != job.pid and call["dur"] > 0
    assert "no call began" not in recording.source("cuda")["reason"]


def test_a_call_that_hangs_triggers_the_flight_recorder(job, tmp_path):
    options = ("--sources", "cuda", "--flight-recorder", "1s", "--trigger", "cudaStreamSync*>1s")
    flight = Flight(tmp_path / "out", "--pid", job.pid, *options)
    try:
        hang(job)
        hung, last = flight.next_save(), flight.ask()
    finally:
        flight.kill()
    assert (hung.why["span"], hung.why["span_open"]) == ("cudaStreamSynchronize", True)
    (call,) = last.spans("cudaStreamSynchronize")
    assert call["args"]["earlier_ns"] > 0 and call["args"]["unfinished"]


def test_a_hang_from_before_the_attach_is_not_ruled_out(job, attach):
    hang(job)
    assert "one that hangs from before it" in attach().stop().source("cuda")["reason"]


def test_a_capture_that_is_cut_off_has_the_open_call(job, attach):
    recording = attach()
    hang(job)

    def saved():
        result = run("report", recording.folder / "capture.ebprof", check=False)
        return "cudaStreamSynchronize" in result.stdout

    wait_until(saved)
    recording.kill()
    result = report(recording.folder / "capture.ebprof")
    assert result["truncated"]
    assert [(op["name"], op["count"]) for op in result["ops"]] == [("cudaStreamSynchronize", 1)]


def test_threads_are_counted_exactly(job, attach):
    recording = attach()
    job.do("busy 4")
    wait_until(lambda: int(job.ask("launches")) > 400)
    job.do("rest")
    launches = spans(recording.stop().events, name="cuLaunchKernel")
    assert len(launches) == int(job.ask("launches")) == recording.count("cuStreamSynchronize")
    assert {span["args"]["kernel"] for span in launches} == {"busy"}


def record_allocations(job, attach):
    job.do("call allocate 7")
    recording = attach()
    job.do("call allocate 1", "call allocate 2", "call release 7", "call release 1")
    job.do("call allocate_pinned 5", "call allocate 4")
    assert job.ask("call allocate_too_much 6") == "2"
    return recording.stop()


def test_live_bytes_count_from_the_attach(job, attach):
    recording = record_allocations(job, attach)

    def levels(kind):
        samples = [e for e in recording.events if e["ph"] == "C" and f"cuda {kind}" in e["name"]]
        values = [next(iter(sample["args"].values())) / MIB for sample in samples]
        return [value for value, _ in itertools.groupby(values)]

    assert (levels("device"), levels("pinned")) == ([0, 1, 3, 2, 6], [0, 5])
    instants = [(e["name"], e["args"]["bytes"] / MIB) for e in recording.events if is_memory(e)]
    assert instants == [("alloc", 1), ("alloc", 2), ("free", 1), ("alloc", 5), ("alloc", 4)]
    assert "allocated before the recording is not counted" in recording.summary
    assert calls_of(recording)[-1]["args"]["error"] == "cudaErrorMemoryAllocation"


def is_memory(event):
    return event.get("cat") == "memory"


@pytest.mark.slow
def test_xprof_shows_the_memory_profile(job, attach):
    with contextlib.closing(XProf(record_allocations(job, attach).folder)) as xprof:
        (name,) = xprof.get("runs")
        profiles = xprof.tool(name, "memory_profile")["memoryProfilePerAllocator"]
    peaks = {
        allocator.split(" (")[0]: int(profile["profileSummary"]["peakBytesUsageLifetime"])
        for allocator, profile in profiles.items()
    }
    assert peaks == {"cuda device": 6 * MIB, "cuda pinned": 5 * MIB}
