"""What each writer's events mean. GPU and provider events are made up here, after their sources."""

import gzip
import json
import os
from decimal import Decimal

import pytest
import readers
from chrome_traces import event, span, title, totals
from harness import ROOT, report, run

DATA = ROOT / "tests/data"


@pytest.fixture
def write(tmp_path):
    def write(content, name="input.json"):
        (tmp_path / name).write_text(json.dumps(content))
        return tmp_path / name

    return write


def exported(path):
    events = json.loads(run("export", path, "-o", "-").stdout)["traceEvents"]
    return {item["name"]: item for item in events if item["ph"] == "X"}


def categories(result):
    return {(op["name"], op["cat"]) for op in result["ops"]}


def kineto_step(number, host=77):
    at, first = 1000 * number, 10 * number
    on_host, on_gpu = {"pid": host, "tid": host}, {"pid": 1, "tid": 7, "device": 1, "stream": 7}
    copy = "Memcpy HtoD (Pageable -> Device)"
    return [
        span(f"ProfilerStep#{number}", at, 1000, "user_annotation", **on_host),
        span("aten::copy_", at + 5, 20, "cpu_op", **on_host),
        span("cudaMemcpyAsync", at + 10, 10, "cuda_runtime", **on_host, correlation=first + 1),
        span("aten::mm", at + 30, 20, "cpu_op", **on_host, **{"Input Dims": [[8, 3], []]}),
        span("cudaLaunchKernel", at + 35, 10, "cuda_runtime", **on_host, correlation=first + 2),
        span(
            "cudaStreamSynchronize", at + 60, 920, "cuda_runtime", **on_host, correlation=first + 3
        ),
        span(copy, at + 20, 50, "gpu_memcpy", **on_gpu, correlation=first + 1, bytes=4096),
        span("gemm", at + 70, 900, "kernel", **on_gpu, correlation=first + 2, grid=[8, 1, 1]),
        span("Stream Sync", at + 60, 920, "cuda_sync", **on_gpu, correlation=first + 3),
        span(f"ProfilerStep#{number}", at + 20, 950, "gpu_user_annotation", 1, 7),
        event("s", "ac2g", at + 35, "ac2g", **on_host) | {"id": first + 2},
        event("f", "ac2g", at + 70, "ac2g", 1, 7) | {"id": first + 2, "bp": "e"},
    ]


KINETO = {
    "schemaVersion": 1,
    "traceEvents": [
        *(item for number in range(10) for item in kineto_step(number)),
        title("process", "python", 77, 0),
        title("thread", "thread 77 (pt_main)", 77, 77),
        title("process", "python", 1, 0),
        title("thread", "stream 7 ", 1, 7),
        span("PyTorch Profiler (0)", 0, 10_000, "Trace", "Spans", "PyTorch Profiler"),
        {"ph": "i", "s": "g", "name": "Record Window End", "pid": "", "tid": "", "ts": 20_000},
    ],
    "deviceProperties": [
        {"id": n, "name": f"Model {n}", "totalGlobalMem": 2**34, "numSms": 80} for n in range(2)
    ],
    "distributedInfo": {"rank": 3, "pg_config": [{"ranks": list(range(300_000))}]},
    "baseTimeNanoseconds": 1790857026000000000,
}


def test_pytorchs_kernels_are_gpu_work_of_the_process(write):
    path = write(KINETO)
    result = report(path)
    assert (result["producer"], result["warnings"]) == ("PyTorch", [])
    assert result["sources"][0]["reason"] is None
    assert (result["steps"]["count"], result["steps"]["mean_ns"]) == (10, 1_000_000)
    assert [(p["pid"], p["name"]) for p in result["processes"]] == [(77, "python")]
    assert [(t["tid"], t["name"]) for t in result["threads"]] == [(77, "pt_main")]
    assert result["metadata"] == [{"pid": 77, "key": "rank", "value": "3"}]
    (gpu,) = result["gpus"]
    assert (gpu["name"], gpu["sm_count"], gpu["memory_bytes"]) == ("Model 1", 80, 2**34)
    assert gpu["address"] is None and gpu["busy_ns"] == 9_500_000
    assert result["verdict"]["primary"] == "gpu_compute"
    over = [
        op for op in result["ops"] if op["cat"] in ("Trace", "gpu_user_annotation", "cuda_sync")
    ]
    assert [(op["total_ns"] > 0, op["self_ns"]) for op in over] == [(True, 0)] * 3

    events = exported(path)
    kernel, copy = events["gemm"]["args"], events["Memcpy HtoD (Pageable -> Device)"]["args"]
    assert (kernel["scope"], kernel["step_num"], kernel["grid"]) == ("aten::mm", 9, "8,1,1")
    assert (kernel["device"], kernel["stream"]) == (1, 7)
    assert (copy["direction"], copy["from_kind"], copy["bytes"]) == ("HtoD", "pageable", 4096)
    assert events["aten::mm"]["args"] == {"Input Dims": "[[8, 3], []]"}


def test_pytorchs_older_categories(write):
    events = [
        span("aten::mm", 1, 20, "Operator", "77", "77"),
        span("cudaLaunchKernel", 5, 10, "Runtime", 77, "77", correlation=4),
        span("gemm", 30, 100, "Kernel", 0, "stream 7", device=0, stream=7, correlation=4),
    ]
    kernel = exported(write({"traceEvents": events}))["gemm"]
    assert (kernel["cat"], kernel["pid"], kernel["args"]["scope"]) == ("kernel", 77, "aten::mm")


@pytest.mark.parametrize("name", ["chrome", "xspace", "perfetto"])
def test_each_viewers_format_has_the_imported_spans(write, tmp_path, name):
    events = [span("a", 1, 5, tid="main"), span("b", 2, 1, pid=0, tid=0)]
    run("export", write(events), "-f", name, "-o", f"{tmp_path}/out/")
    found = [e for e in readers.read(tmp_path / "out", name).events if e.cat != "ebprof"]
    first = min(item.start for item in found)
    assert sorted((e.name, e.start - first, e.end - first) for e in found) == [
        *(("a", 0, 5000), ("b", 1000, 2000))
    ]


def onnx_run(at, *provider_events):
    node = {"op_name": "Conv", "provider": "SomeExecutionProvider", "node_index": "4"}
    return [
        span("conv1_kernel_time", at + 10, 20, "Node", 55, 56, **node),
        *provider_events,
        span("model_run", at, 100, "Session", 55, 56),
    ]


def cuda_work(name, ts, dur, size):
    sizes = {f"{key}_{axis}": size for key in ("grid", "block") for axis in "xyz"}
    parent = {"op_name": "Conv", "parent_name": "conv1_kernel_time"}
    return span(name, ts, dur, "Kernel", -1, -1, stream="13", **sizes, **parent)


def test_onnx_runtimes_cuda_kernels_get_their_node_and_run(write):
    events = [
        item
        for at in (0, 200, 400)
        for item in onnx_run(
            at,
            cuda_work("MemcpyHostToDevice", at + 15, 5, "-1"),
            cuda_work("conv", at + 40, 50, "2"),
        )
    ]
    path = write(events)
    result = report(path)
    assert result["producer"] == "ONNX Runtime" and result["events"] == len(events)
    assert totals(result) == {
        "model_run": (3, 300_000),
        "conv": (3, 150_000),
        "conv1": (3, 60_000),
        "MemcpyHostToDevice": (3, 15_000),
        "(launch by a node)": (3, 0),
    }
    assert result["steps"]["count"] == 3 and result["gpus"][0]["busy_ns"] == 165_000
    found = exported(path)
    kernel, copy = found["conv"]["args"], found["MemcpyHostToDevice"]
    assert (kernel["scope"], kernel["step_num"], kernel["op_type"]) == ("conv1", 2, "Conv")
    assert (kernel["grid"], kernel["stream"], found["conv"]["pid"]) == ("2,2,2", 13, 55)
    assert (copy["cat"], copy["args"]["direction"]) == ("gpu_memcpy", "HtoD")
    assert "grid" not in copy["args"] and found["conv1"]["args"]["node_index"] == 4


def test_webgpu_is_a_gpu_and_vitis_ai_is_not(write):
    dispatch = span("conv1&Conv&Conv2dMM", 40, 30, "Api", -1, -1, shapes="", cache_key="Conv2dMM")
    result = report(write(onnx_run(0, dispatch)))
    assert ("conv1&Conv&Conv2dMM", "kernel") in categories(result)
    assert result["gpus"][0]["busy_ns"] == 30_000 and len(result["processes"]) == 1

    result = report(
        write(
            onnx_run(0, span("run", 12, 10, "Api", 55, 56), span("DPU", 14, 40, "Kernel", 55, 56))
        )
    )
    assert {("run", "Api"), ("DPU", "kernel")} < categories(result) and not result["gpus"]
    assert {op["name"]: op["self_ns"] for op in result["ops"]}["conv1"] == 10_000


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("my_model_2026-03-01_12-30-45_123.json", 1772335845_123_007_000),
        ("onnxruntime_profile__2026-03-01_12-30-45.json", 1772335845_000_007_000),
        ("renamed.json", None),
    ],
)
def test_onnx_runtimes_clock_is_in_its_name(write, name, start):
    result = run("report", write(onnx_run(7), name), "--json", env=os.environ | {"TZ": "JST-9"})
    assert json.loads(result.stdout)["start_unix_ns"] == start


def test_only_the_streams_of_xlas_devices_are_gpu_work(write):
    events = [
        *(title("process", "/host:CPU", 701), title("process", "/device:GPU:1", 2)),
        *(title("thread", "Stream #13(Compute)", 2, 13), title("thread", "XLA Ops", 2, 99)),
        span("train", 0, 100, "", 701, 5, step_num="4"),
        span("cuLaunchKernel", 10, 5, "", 701, 5, correlation_id="9"),
        span("fusion", 20, 30, "", 2, 13, correlation_id="9"),
        span("fusion.1", 20, 40, "", 2, 99),
        {},
    ]
    path = write({"traceEvents": events})
    result = report(path)
    assert (result["steps"]["count"], result["lost"]) == (1, 0)
    assert result["gpus"][0]["busy_ns"] == 30_000
    assert exported(path)["fusion"]["args"]["step_num"] == 4


def test_copies_of_unknown_size_moved_no_known_amount():
    gpu = report(DATA / "made-up-onnxruntime.json")["gpus"][0]
    assert (gpu["htod_ns"], gpu["htod_bytes"], gpu["htod_bytes_per_s"]) == (5000, None, None)
    assert gpu["dtoh_bytes"] == 0


def test_a_schema_version_does_not_make_a_trace_pytorchs(write):
    events = [span("outer", 0, 9, pid="main"), span("inner", 1, 4, pid="main")]
    result = report(write({"schemaVersion": 1, "traceEvents": events}))
    assert (result["producer"], result["ops"][0]["self_ns"]) == (None, 5000)


@pytest.mark.parametrize("killed", [False, True])
def test_kits_frames_are_steps(tmp_path, killed):
    """In the shape that the parser in Kit's own profiler window expects."""
    events = [title("thread", "carb.tasking3 (4712)", 4700, 4712)]
    for at in range(10**9, 10**9 + 80_000, 16_000):
        events += [
            span("on_update (Python)", at + 2.5, 900.125, "", 4700, 4700, file="a.py", line=3),
            span("App Update", at + 1, 9000, "", 4700, 4700),
            span("App Main loop", at, 16_000, "", 4700, 4700),
            span("Lock USD", at + 5, 40, "", 4700, 4712),
        ]
    text = "[\n" + ",\n".join(map(json.dumps, events)) + (",\n" if killed else "\n]\n")
    (tmp_path / "ct_profile.gz").write_bytes(gzip.compress(text.encode())[: -8 if killed else None])
    result = report(tmp_path)
    assert (result["producer"], result["truncated"]) == ("Omniverse Kit", killed)
    assert bool(result["warnings"]) == killed
    assert (result["steps"]["count"], result["steps"]["mean_ns"]) == (5, 9_000_000)
    assert totals(result)["on_update (Python)"] == (5, 5 * 900_125)
    assert {thread["name"] for thread in result["threads"]} == {None, "carb.tasking3"}


def by_name(items, *keys):
    return sorted((item["name"] or "", *(item[key] for key in keys)) for item in items)


@pytest.mark.parametrize("capture", sorted(DATA.glob("*.ebprof")), ids=lambda path: path.stem)
def test_our_own_trace_comes_back(capture, tmp_path):
    run("export", capture, "-o", tmp_path / "trace.json")
    before, after = report(capture), report(tmp_path / "trace.json")
    assert after["producer"] == "ebprof" and before["producer"] is None
    for key in "duration_ns", "events", "lost", "start_unix_ns", "host", "labels", "categories":
        assert after[key] == before[key], key
    for key in "ops", "instants", "warnings", "metadata":
        assert sorted(map(str, after[key])) == sorted(map(str, before[key])), key
    for key in "count", "mean_ns", "p99_ns":
        assert after["steps"][key] == before["steps"][key]
    states = ("tid", "running_ns", "runnable_ns", "blocked_ns", "preemptions")
    timed = [
        [t for t in side["threads"] if t["running_ns"] is not None] for side in (before, after)
    ]
    assert by_name(timed[1], *states) == by_name(timed[0], *states)
    counters = [by_name(side["counters"], "sample_unit", "max") for side in (before, after)]
    for old, new in zip(*counters, strict=True):
        assert new == pytest.approx(old)


def test_our_own_trace_is_known_when_cut_off(tmp_path):
    whole = run("export", DATA / "format-1.ebprof", "-o", "-").stdout
    (tmp_path / "cut.json").write_text(whole[: whole.rindex("\n],")])
    result, before = report(tmp_path / "cut.json"), report(DATA / "format-1.ebprof")
    assert result["truncated"] and totals(result) == totals(before)


def test_tracys_arithmetic_gives_our_exact_times():
    """Its import-chrome cuts off what a double times 1000 has after the point."""
    text = run("export", DATA / "format-1-python.ebprof", "-o", "-").stdout
    events = json.loads(text, parse_float=Decimal)["traceEvents"]
    times = [item[key] for item in events if item["ph"] == "X" for key in ("ts", "dur")]
    assert any(int(float(round(time, 3)) * 1000) != round(time * 1000) for time in times)
    assert all(int(float(time) * 1000) == round(time * 1000) for time in times)
