"""The onnxruntime source on the real library, beside ONNX Runtime's own profiler."""

import json
import subprocess
import time
from collections import Counter, defaultdict
from pathlib import Path

import environments
import pytest
import viewers
from chrome_traces import report_of_real
from harness import Recording, Target, build, run, wait_until

RUNS = 20
THREADED_RUNS = 50


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    python = environments.python("onnxruntime")
    subprocess.run([python, environments.PROGRAMS / "onnx_models.py", folder], check=True)
    return folder


def server(models):
    return environments.python("onnxruntime"), environments.PROGRAMS / "onnx_server.py", models


def own_profile(target, model):
    return json.loads(Path(target.ask(f"profile {model}")).read_bytes())


def own_nodes(profile):
    suffix = "_kernel_time"
    return [
        (e["name"].removesuffix(suffix), e["args"]["op_name"], e["args"]["provider"], e["dur"])
        for e in profile
        if e["name"].endswith(suffix)
    ]


def nodes(recording):
    return [
        (span["name"], span["args"]["op_type"], span["args"]["provider"], span["dur"])
        for span in recording.spans("cpu_op")
    ]


def counts(nodes):
    return Counter(node[:3] for node in nodes)


def within(outer, spans):
    return [span for span in spans if outer["ts"] <= span["ts"] <= outer["ts"] + outer["dur"]]


@pytest.fixture(scope="module")
def both(models, tmp_path_factory):
    """A recording of the default command, and ONNX Runtime's own profile of the same runs."""
    target = Target(*server(models))
    try:
        for model in "dense", "looped", "throwing":
            target.ask(f"open {model} profiled")
        recording = Recording(tmp_path_factory.mktemp("out") / "both", "--pid", target.pid)
        assert target.ask(f"run dense {RUNS} 1024") == "0"
        assert target.ask("run throwing 2 1") == "2"
        assert target.ask(f"run looped {RUNS} 1") == "0"
        recording.stop()
        yield (
            recording,
            [e for m in ("dense", "looped", "throwing") for e in own_profile(target, m)],
        )
    finally:
        target.kill()


def test_names_types_providers_and_counts_are_those_of_its_own_profiler(both):
    recording, profile = both
    assert counts(nodes(recording)) == counts(own_nodes(profile))
    assert recording.count("inner") == 3 * RUNS
    assert recording.count("model_run") == sum(e["name"] == "model_run" for e in profile)
    source = recording.source("onnxruntime")
    assert (source["status"], source["lost"]) == ("ok", 0)
    assert "single-stepped" not in (source["reason"] or "")


def test_times_are_those_of_its_own_profiler(both):
    recording, profile = both
    ours, theirs = defaultdict(list), defaultdict(list)
    for times, source in (ours, nodes(recording)), (theirs, own_nodes(profile)):
        for name, *_, microseconds in source:
            times[name].append(microseconds)
    slow = [name for name, times in theirs.items() if len(times) == RUNS and min(times) > 200]
    assert {"fc1", "fc2"} <= set(slow)
    for name in slow:
        # Our span holds theirs. A thread that is preempted between the two adds to ours alone.
        excesses = sorted(a - b for a, b in zip(ours[name], theirs[name], strict=True))
        assert excesses[0] > -0.1 * min(theirs[name]), name
        assert sum(excesses[:-3]) < 0.1 * sum(theirs[name]), name


def test_each_run_is_a_step_that_holds_its_nodes(both):
    recording, _ = both
    steps, operators = recording.spans(name="model_run"), recording.spans("cpu_op")
    assert [len(within(step, operators)) for step in steps] == [5] * RUNS + [2] * 2 + [8] * RUNS
    assert len({step["args"]["session"] for step in steps}) == 3
    assert recording.report["steps"]["count"] == 2 * RUNS + 2
    assert [step["args"]["step_num"] for step in steps] == list(range(2 * RUNS + 2))
    assert not any("unfinished" in span["args"] for span in steps + operators)


def test_xprof_shows_each_node_with_its_type_and_count(both, tmp_path):
    recording, profile = both
    with viewers.serving(tmp_path, ours=recording.folder) as xprof:
        rows = xprof.rows("ours", "framework_op_stats", "operation")
    del rows["IDLE"]
    assert sorted((row["type"], row["occurrences"]) for row in rows.values()) == sorted(
        (op_type, count) for (_, op_type, _), count in counts(own_nodes(profile)).items()
    )
    total = sum(span["dur"] for span in recording.spans(name="fc1"))
    assert rows["fc1"]["total_time"] == pytest.approx(total, rel=0.01)


def test_it_warns_when_its_probes_slow_a_model_of_tiny_nodes(start, record, models, both):
    target = start(*server(models))
    target.ask("open looped")
    recording = record("--pid", target.pid, "--sources", "onnxruntime", "--format", "none")
    target.ask("run looped 2000 0")

    assert any("slower than usual" in warning for warning in recording.stop().report["warnings"])
    assert not any("slower than usual" in warning for warning in both[0].report["warnings"])


def test_threads_and_the_parallel_executor_under_read_only(start, record, models):
    target = start(*server(models))
    target.ask("open dense profiled parallel")
    target.ask("open looped profiled")
    recording = record("--pid", target.pid, "--read-only", "--sources", "onnxruntime")
    target.ask(f"together {THREADED_RUNS} dense dense looped looped")
    recording.stop()

    profile = own_profile(target, "dense") + own_profile(target, "looped")
    assert counts(nodes(recording)) == counts(own_nodes(profile))
    runs = Counter(span["tid"] for span in recording.spans(name="model_run"))
    assert list(runs.values()) == [THREADED_RUNS] * 4
    assert {span["tid"] for span in recording.spans(name="fc1")}.isdisjoint(runs)


def test_a_library_that_is_loaded_later_and_a_run_that_never_ends(start, record, models):
    target = start(*server(models))
    recording = record("--pid", target.pid, "--sources", "onnxruntime")
    target.ask("open long_name")
    target.ask("open endless")
    capture = recording.folder / "capture.ebprof"
    wait_until(lambda: target.ask("run long_name 1") and b"Neg" in capture.read_bytes())
    target.tell("run endless 1 2048")
    wait_until(lambda: b"innerCos" in capture.read_bytes())
    recording.stop()

    assert recording.count("é" * 127 + "…") > 0
    [loop] = recording.spans(name="loop")
    assert loop["args"]["unfinished"] and within(loop, recording.spans(name="inner"))


def test_a_c_program(start, record, models, both):
    packages = environments.python("onnxruntime").parents[1]
    [library] = packages.glob("lib/*/site-packages/onnxruntime/capi/libonnxruntime.so.*")
    target = start(build(environments.PROGRAMS / "onnx_client.c"), library, models / "dense.onnx")
    plan = run("--pid", target.pid, "--dry-run", "--sources", "onnxruntime").stdout
    assert "the entries of ONNX Runtime's runs and nodes" in plan

    recording = record("--pid", target.pid, "--sources", "onnxruntime")
    assert target.ask(f"run {RUNS}") == "done"
    recording.stop()
    assert recording.report["steps"]["count"] == RUNS
    _, profile = both
    assert counts(nodes(recording)) == counts(own_nodes(profile)[: 5 * RUNS])


def test_its_own_profile_is_an_input(models, start, monkeypatch):
    monkeypatch.setenv("TZ", "JST-9")
    target = start(*server(models))
    before = time.time_ns()
    target.ask("open looped profiled")
    after = time.time_ns()
    assert target.ask(f"run looped {RUNS} 1") == "0"
    path = target.ask("profile looped")
    result = report_of_real(path, "ONNX Runtime", lambda name: name.removesuffix("_kernel_time"))
    assert result["steps"]["count"] == RUNS
    assert before - 1_000_000 <= result["start_unix_ns"] <= after
    assert {op["name"] for op in result["ops"] if op["cat"] == "cpu_op"} == {
        node[0] for node in own_nodes(json.loads(Path(path).read_bytes()))
    }
