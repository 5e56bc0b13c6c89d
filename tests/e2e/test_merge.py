"""ebprof merge."""

import json
import os
import subprocess
import sys
from pathlib import Path

import made_up_xspace as made_up
import pytest
import readers
import viewers
from chrome_traces import event, span
from harness import chrome_events, report, run, spans
from made_up_xspace import PID, START, STEPS

DATA = Path(__file__).parents[1] / "data"
TRACEME = DATA / "format-1-traceme.ebprof"
MS = 1_000_000


@pytest.fixture
def merge(tmp_path):
    """merge(*arguments) gives the report, with the folder and what the command printed."""

    def run_merge(*arguments):
        folder = tmp_path / f"merged{len(list(tmp_path.glob('merged*')))}"
        printed = run("merge", *arguments, "-o", folder).stdout
        return report(folder) | dict(folder=folder, printed=printed)

    return run_merge


@pytest.fixture
def tpu(tmp_path):
    def save(host, lag_ns=0):
        path = tmp_path / f"{host}{lag_ns}.xplane.pb"
        return made_up.save(made_up.tpu_job(host, START + lag_ns), path)

    return save


def write_json(path, events, **header):
    path.write_text(json.dumps(header | dict(traceEvents=events)))
    return path


@pytest.fixture
def bare(tmp_path):
    """As USD writes: no anchor, no host and pid 0."""
    return write_json(tmp_path / "bare.json", [span("load", 7e9, 2000, pid=0, tid="Main")])


@pytest.fixture
def dated(tmp_path):
    """dated(events) is a trace of the host alpha, with an anchor."""

    def save(events, **header):
        path = tmp_path / f"dated{len(list(tmp_path.glob('dated*')))}.json"
        return write_json(path, events, baseTimeNanoseconds=START, host_name="alpha", **header)

    return save


def counts(result):
    return {(op["name"], op["cat"]): op["count"] for op in result["ops"]}


def placing(result):
    return [(part["aligned_by"], part["start_ns"]) for part in result["merged"]]


def warned(result, words):
    return any(words in warning for warning in result["warnings"])


@pytest.mark.parametrize("capture", sorted(DATA.glob("format-1*.ebprof")), ids=lambda p: p.stem)
def test_a_merge_of_one_capture_loses_nothing(capture, merge):
    before, after = report(capture), merge(capture, "--format", "none")

    def plain(value):
        """Ties are listed in the order that their names were met."""
        if isinstance(value, list):
            return sorted(map(plain, value), key=repr)
        if isinstance(value, dict):
            return {key: plain(value[key]) for key in sorted(value)}
        return float(f"{value:.9g}") if isinstance(value, float) else value

    for key in before.keys() - {"merged", "merged_missing", "metadata", "warnings", "input"}:
        assert plain(after[key]) == plain(before[key]), key


def test_a_tpus_planes_are_only_shifted_and_xprof_opens_them(merge, tmp_path):
    capture = report(TRACEME)
    space = made_up.tpu_job(capture["host"], capture["start_unix_ns"] + 5 * MS)
    result = merge(made_up.save(space, tmp_path / "tpu.pb"), TRACEME)
    assert placing(result) == [("wall_clock", 5 * MS), ("reference", 0)]
    assert "wall clock anchor, to 2" in result["printed"]
    (path,) = readers.xspace_files(result["folder"])
    made_up.assert_kept(space, readers.parse_xspace(path), 5 * MS)
    first = min(spans(chrome_events(result["folder"]), name="fusion.2"), key=lambda e: e["ts"])
    assert first["ts"] == 5000 + 1700

    gpu = merge(made_up.save(made_up.gpu_job(), tmp_path / "gpu.pb"))
    with viewers.serving(tmp_path / "logs", both=result["folder"], gpu=gpu["folder"]) as xprof:
        assert xprof.rows("gpu", "kernel_stats", "kernel_name")["gemm"]["occurrences"] == STEPS
        events = xprof.tool("both", "trace_viewer@")["traceEvents"]
    processes = {e["args"]["name"] for e in events if e.get("name") == "process_name"}
    assert all(any(plane in name for name in processes) for plane in ("TPU:1", "/host:CPU"))
    shown = [e["ts"] for e in events if (e.get("name"), e.get("dur")) == ("fusion.2", 4000)]
    assert (len(shown), min(shown)) == (2 * STEPS, pytest.approx(first["ts"]))


def test_equal_pids_of_two_hosts_stay_apart(merge, tpu):
    result = merge(tpu("alpha"), tpu("beta", -2 * MS))
    assert placing(result) == [("reference", 2 * MS), ("wall_clock", 0)]
    assert result["start_unix_ns"] == START - 2 * MS
    assert [(p["pid"], p["name"]) for p in result["processes"]] == [
        (PID, None),
        (120_000_000 + PID, "process [beta]"),
    ]
    assert dict(pid=120_000_000 + PID, key="own_pid", value=str(PID)) in result["metadata"]
    assert counts(result)["train", "step"] == 2 * STEPS
    assert [gpu["address"] for gpu in result["gpus"]] == [
        "TPU:0",
        "TPU:1",
        "beta: TPU:0",
        "beta: TPU:1",
    ]
    assert {gpu["busy_ns"] for gpu in result["gpus"]} == {STEPS * 5 * MS}


@pytest.mark.parametrize("name", ["traceme", "pytorch", "gpu-work", "host"])
@pytest.mark.parametrize("kind", ["xspace", "chrome"])
def test_what_two_inputs_both_have_counts_once(name, kind, merge, tmp_path):
    capture = DATA / f"format-1-{name}.ebprof"
    run("export", capture, "--format", kind, "-o", f"{tmp_path}/trace/")
    alone, both = report(capture), merge(tmp_path / "trace", capture, "--format", "none")
    assert counts(both) == counts(alone)
    assert both["merged"][0]["duplicates"] >= sum(counts(alone).values())
    assert both["steps"] == alone["steps"]

    def states(result):
        return sorted((t["pid"], t["tid"], t["running_ns"]) for t in result["threads"])

    assert states(both) == states(alone)
    assert not warned(both, "counted twice")


def operators_as_xspace(path, lag_ns, pid):
    """The capture's operators as a profiler would have them, and one that only it has."""
    run("export", TRACEME, "-o", path.with_suffix(".json"))
    events = readers.read_chrome(path.with_suffix(".json")).events
    operators = sorted((e for e in events if e.cat == "cpu_op"), key=lambda event: event.start)
    capture, space = report(TRACEME), made_up.new(report(TRACEME)["host"])
    zero = json.loads(path.with_suffix(".json").read_text())["metadata"]["base_boot_ns"]
    plane = made_up.Plane(space, "/host:CPU", process_id=pid)
    lines = {tid: plane.line(tid << 40 | tid, "pool") for tid in {op.tid for op in operators}}
    for op in operators:
        plane.event(lines[op.tid], op.name, op.start - zero, op.end - op.start, hlo_op=op.name)
    plane.event(lines[op.tid], "only here", op.end - zero, 10)
    made_up.anchor(space, capture["start_unix_ns"] + lag_ns, capture["duration_ns"])
    return made_up.save(space, path), operators


def test_twins_tell_which_thread_a_hash_is_and_pid_joins_a_containers_trace(merge, tmp_path):
    alone = report(TRACEME)
    pid = alone["processes"][0]["pid"]
    trace, operators = operators_as_xspace(tmp_path / "x.pb", 3000, 7)
    apart = merge(TRACEME, trace)
    assert len(apart["processes"]) == 2 and warned(apart, "--pid 2=PID")

    joined = merge(TRACEME, trace, "--pid", f"2={pid}")
    assert counts(joined) == counts(alone) | {("only here", "user_annotation"): 1}
    assert joined["merged"][1]["duplicates"] == len(operators)
    (extra,) = spans(chrome_events(joined["folder"]), name="only here")
    assert (extra["pid"], extra["tid"]) == (pid, operators[-1].tid)


def test_a_traces_kernel_gets_the_launch_that_a_capture_recorded(merge, tmp_path):
    capture = DATA / "format-1-calls.ebprof"
    alone = report(capture)
    run("export", capture, "-o", tmp_path / "trace.json")
    call = next(e for e in chrome_events(tmp_path) if "kernel" in e.get("args", {}))
    start, length, number = call["ts"] * 1000, call["dur"] * 1000, made_up.Unsigned(9)
    space = made_up.new(alone["host"])
    host = made_up.Plane(space, "/host:CPU", process_id=call["pid"])
    host.event(host.line(call["tid"], ""), call["name"], start, length - 100, correlation_id=number)
    gpu = made_up.Plane(space, "/device:GPU:0")
    gpu.event(gpu.line(7, "Stream #7"), "gemm", start + length, 5000, correlation_id=number)
    made_up.anchor(space, alone["start_unix_ns"], alone["duration_ns"])
    result = merge(capture, made_up.save(space, tmp_path / "gpu.pb"))
    assert counts(result) == counts(alone) | {("gemm", "kernel"): 1}
    assert [op["gpu_ns"] for op in result["ops"] if op["name"] == call["name"]] == [5000]


def test_twins_are_found_across_a_skew_and_a_larger_one_is_pointed_out(merge, tmp_path):
    def profile(name, lag_ns, longer_ns):
        space = made_up.new()
        plane = made_up.Plane(space, "/host:CPU", process_id=PID)
        line = plane.line(PID, "python")
        for step in range(5):
            plane.event(line, "load", (1 + step) * 20 * MS, 100_000 + longer_ns)
        return made_up.save(made_up.anchor(space, START + lag_ns, 120 * MS), tmp_path / name)

    first = profile("a.pb", 0, 0)
    near = merge(first, profile("b.pb", 700_000, 3000))
    preempted = merge(first, profile("d.pb", -4 * MS, 4 * MS + 3000))
    assert list(counts(preempted).values()) == [5]
    assert list(counts(near).values()) == [5] and not warned(near, "counted twice")
    far = profile("c.pb", 8 * MS, 3000)
    assert warned(merge(first, far), "may be counted twice")
    assert list(counts(merge(first, far, "--offset", "2=-8ms")).values()) == [5]


def test_traces_that_follow_each_other_have_no_duplicates(merge, dated):
    def rounds(first):
        times = range(first, first + 10_000, 100)
        return dated(
            [span("op", at, 50, "cpu_op") for at in times]
            + [event("i", "mark", at) for at in times]
            + [span("long", first, 15_000, "kernel", 0, first)]
        )

    for inputs in (rounds(0), rounds(10_000)), (rounds(10_000), rounds(0)):
        result = merge(*inputs, "--format", "none")
        assert counts(result) == {("op", "cpu_op"): 200, ("long", "kernel"): 2}
        assert [part["duplicates"] for part in result["merged"]] == [0, 0]


@pytest.mark.parametrize("name", ["pytorch", "traceme", "gpu-work"])
def test_the_parts_of_a_split_xspace_merge_into_the_whole(name, merge, tmp_path):
    capture = DATA / f"format-1-{name}.ebprof"
    run("export", capture, "-f", "xspace", "--max-xspace-size", "8K", "-o", f"{tmp_path}/x/")
    parts = readers.xspace_files(tmp_path / "x")
    assert len(parts) > 1
    assert counts(merge(*parts, "--format", "none")) == counts(report(capture))


def test_like_spans_of_two_threads_or_two_ranks_are_no_duplicates(merge, dated):
    def rounds(lag, tid=7, rank=0):
        events = [span("op", 1000 * n + lag, 500 + lag, "cpu_op", 7, tid) for n in range(10)]
        return dated(events, distributedInfo=dict(rank=rank))

    for other, count, processes in ({}, 10, 1), ({"tid": 8}, 20, 1), ({"rank": 1}, 20, 2):
        result = merge(rounds(0), rounds(30, **other), "--format", "none")
        assert (counts(result)["op", "cpu_op"], len(result["processes"])) == (count, processes)


def test_pid_joins_one_process_and_needs_no_name_beside_an_offset(merge, dated):
    ours = dated([span("a", 0, 9, pid=7)])
    theirs = dated([span("a", 0, 9, pid=8), span("b", 1, 2, pid=8), span("c", 0, 9, pid=7)])
    result = merge(ours, theirs, "--offset", "2=1us", "--pid", "7")
    assert sorted(p["pid"] for p in result["processes"]) == [7, 120_000_007]
    assert counts(result) == {(name, "scope"): 1 for name in "abc"}
    assert result["merged"][1]["offset_ns"] == 1000


def test_a_merge_reads_the_same_in_any_time_zone(dated, tmp_path):
    """ONNX Runtime's anchor is the local time in its file's name."""
    onnx = tmp_path / "onnxruntime_profile__2026-03-01_12-30-45_123.json"
    onnx.write_text(json.dumps([span("model_run", 0, 9, "Session")]))
    start = 1772368245 * 10**9
    ours = write_json(tmp_path / "a.json", [span("a", 0, 9)], baseTimeNanoseconds=start)
    run("merge", ours, onnx, "-o", tmp_path / "out", env=os.environ | {"TZ": "UTC0"})
    abroad = run("report", "--json", tmp_path / "out", env=os.environ | {"TZ": "JST-9"})
    assert placing(json.loads(abroad.stdout)) == [("reference", 0), ("wall_clock", 123 * MS)]


def test_two_recordings_of_one_boot_join_by_its_clock(start, record, merge):
    program = "import time\nprint('ready', flush=True)\nwhile True: time.sleep(0.001)"
    target = start(sys.executable, "-c", program)
    options = "--pid", target.pid, "--sources", "sched,counters", "--format", "none"
    long = record(*options)
    short = record(*options, "-d", "200ms").wait()
    long.stop()
    result = merge(short.folder, long.folder, "--format", "perfetto")
    assert [part["aligned_by"] for part in result["merged"]] == ["reference", "boot_clock"]
    assert result["duration_ns"] == long.report["duration_ns"]

    def measured(of):
        (thread,) = of["threads"]
        return thread["running_ns"] + thread["runnable_ns"] + thread["blocked_ns"]

    assert measured(result) == pytest.approx(measured(long.report), abs=5 * MS)


def test_an_input_without_an_anchor_is_marked_until_it_has_an_offset(merge, tpu, bare, tmp_path):
    loose = merge(bare, tpu("alpha"))
    assert placing(loose) == [("none", 0), ("reference", 0)]
    assert "NOT ALIGNED" in loose["printed"] and warned(loose, "--offset 1=DURATION")
    assert loose["processes"][1]["name"].endswith("[input 1, not aligned]")

    for offset in "1=4ms", f"{bare}=+4 ms", "4ms", "0.004", "1=start+4000us":
        placed = merge(bare, tpu("alpha"), "--offset", offset, "--format", "none")
        assert placing(placed) == [("offset", 4 * MS), ("reference", 0)], offset
        assert not warned(placed, "NOT ALIGNED")
    assert placing(merge(bare, tpu("alpha"), "--offset=-3ms")) == [
        ("offset", 0),
        ("reference", 3 * MS),
    ]
    assert placing(merge(bare, tpu("alpha"), "--offset", "0s"))[0] == ("offset", 0)


def test_two_traces_with_pid_0_stay_apart(merge, bare, tmp_path):
    other = tmp_path / "other.json"
    other.write_text(bare.read_text())
    result = merge(bare, other, "--offset", "2=0")
    assert len(result["processes"]) == len(result["threads"]) == 2
    assert [op["count"] for op in result["ops"]] == [2]


def test_a_gap_is_pointed_out_and_an_overlaid_run_is_no_twin(merge, tpu):
    inputs = tpu("alpha"), tpu("alpha", 1030 * MS)
    apart = merge(*inputs)
    assert warned(apart, "do not overlap: the second starts 1.00 s after")
    assert len(apart["processes"]) == 1
    overlaid = merge(*inputs, "--offset", "2=start")
    assert placing(overlaid) == [("reference", 0), ("offset", 0)]
    assert counts(overlaid) == counts(apart) and len(overlaid["processes"]) == 2
    assert placing(merge(tpu("alpha"), tpu("beta", 10**17)))[1] == ("none", 0)


def test_a_merge_is_an_input_whose_parts_move_as_one(merge, tpu, bare):
    inner = merge(tpu("beta", MS), bare, "--offset", "2=2ms")
    outer = merge(tpu("alpha"), inner["folder"], "--offset", "2=5ms")
    assert placing(outer) == [("reference", 0), ("wall_clock", 6 * MS), ("offset", 8 * MS)]
    assert run("diff", outer["folder"], outer["folder"]).returncode == 0


def test_a_merge_of_format_1_opens_whole():
    """Of format-1.ebprof, its own XSpace, a made-up TPU's, and gzipped JSON with no anchor."""
    result = report(DATA / "format-1-merged.ebprof")
    assert placing(result) == [
        ("reference", MS),
        ("wall_clock", MS),
        ("wall_clock", 3_500_000),
        ("offset", 0),
    ]
    assert [part["duplicates"] for part in result["merged"]] == [0, 119, 0, 0]
    assert (result["duration_ns"], result["truncated"]) == (33_500_000, False)
    names = ("short", "scope"), ("train", "step"), ("fusion.2", "kernel")
    assert [counts(result)[name] for name in names] == [40, 6, 6]
    assert [op["total_ns"] for op in result["ops"] if op["name"] == "load"] == [2 * MS]


def test_a_cut_off_merge_keeps_its_whole_inputs(merge, tpu):
    capture = merge(TRACEME, tpu("beta"))["folder"] / "capture.ebprof"
    capture.write_bytes(capture.read_bytes()[:-2000])
    result = report(capture)
    assert result["truncated"] and warned(result, "input 2 is left out")
    assert counts(result) == counts(report(TRACEME))


def test_mistakes_are_explained_and_leave_nothing(tpu, bare, tmp_path):
    alpha, beta, out = tpu("alpha"), tpu("beta"), tmp_path / "out"
    (tmp_path / "junk").write_text("junk")
    for arguments, status, words in (
        ([alpha, beta, "--offset", "3=1s"], 2, "names none of the inputs"),
        ([alpha, beta, "--offset", "2=soon"], 2, "has no duration"),
        ([alpha, beta, "--offset", "2="], 2, "has no duration"),
        ([alpha, beta, "--offset", "1=1s"], 2, "the others are aligned to"),
        ([alpha, beta, tpu("gamma"), "--offset", "1s"], 2, "not clear which input"),
        ([alpha, beta, "--offset", "2=1s", "--offset", f"{beta}=2s"], 2, "the second for one"),
        ([alpha, bare, "--pid", f"2={PID}"], 2, "--offset 2=DURATION too"),
        ([alpha, alpha], 2, "given twice"),
        ([], 2, "needs inputs"),
        ([alpha, tmp_path / "junk"], 1, "is not an ebprof capture"),
        ([alpha, write_json(tmp_path / "long", [span("a", 0, 2e15)])], 1, "lasts for decades"),
        ([alpha, tmp_path / "absent"], 1, "cannot open"),
    ):
        failed = run("merge", *arguments, "-o", out, check=False)
        assert (failed.returncode, out.exists()) == (status, False), arguments
        assert words in failed.stderr
    run("merge", alpha, "-o", out)
    before = (out / "capture.ebprof").read_bytes()
    assert "already holds" in run("merge", bare, "-o", out, check=False).stderr
    assert (out / "capture.ebprof").read_bytes() == before


def test_an_input_may_come_through_a_pipe(tpu, tmp_path):
    with subprocess.Popen(["gzip", "-c", TRACEME], stdout=subprocess.PIPE) as packer:
        run("merge", "-", "-o", tmp_path / "out", stdin=packer.stdout)
    assert counts(report(tmp_path / "out")) == counts(report(TRACEME))
