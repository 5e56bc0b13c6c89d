"""The source `pytorch` on a stand-in. tests/frameworks has the tests on the real wheel."""

import json
import re

import pytest
from harness import ROOT, build, report, run, wait_until

ONLY = ("--sources", "pytorch")
# Of a step of tests/frameworks/programs/torch_training.py, and an epoch with two workers.
KEPT = ROOT / "tests/data/format-1-pytorch.ebprof"


def stand_in(*flags):
    return build("pytorch_stand_in.cc", "-rdynamic", *flags, name="libtorch_cpu.so")


def test_only_a_numbered_profiler_step_is_a_step(start, record):
    others = ["ProfilerStep", "ProfilerStep#", "ProfilerStep#1x", "ProfilerStep#" + "9" * 19]
    target = start(stand_in())
    recording = record("--pid", target.pid, *ONLY)
    assert {target.ask(name) for name in [*others, "ProfilerStep#12"]} == {"1"}
    recording.stop()

    assert [span["name"] for span in recording.spans("cpu_op")] == others
    assert [(span["name"], span["args"]) for span in recording.spans("step")] == [
        ("ProfilerStep#12", {"step_num": 12})
    ]
    wait_until(lambda: target.ask("callbacks") == "0")


def test_the_agent_does_not_hide_that_a_job_is_stuck(start, record):
    target = start(stand_in())
    target.ask("callbacks")
    recording = record("--pid", target.pid, "-d", "300ms", "--sources", "pytorch,samples").wait()

    assert "No thread ran during the recording" in recording.summary
    assert not re.search(r"ebprof-agent \d+: ", recording.summary)
    off_cpu = recording.report["samples"]["off_cpu"]
    assert [wait["reason"] for wait in off_cpu["reasons"]] == ["a pipe (read, descriptor 0)"]
    # The thread that maps the agent is gone at once, and its file has no path.
    assert '"memfd:ebprof-agent' not in json.dumps(recording.report)


def test_unknown_tensors_cost_only_the_shapes(start, record):
    target = start(stand_in())
    recording = record("--pid", target.pid, *ONLY, "--input-shapes")
    target.ask("aten::add")

    assert "no input shapes" in recording.stop().source("pytorch")["reason"]
    assert recording.count("aten::add") == 1


@pytest.mark.parametrize(
    "flag, reason",
    [
        ("-DMOVED_CALLBACK", "lays out RecordFunction in an unknown way"),
        ("-DMOVED_RECORD", "lays out RecordFunction in an unknown way"),
        ("-DNAME_IS_VIEW", "lays out RecordFunction in an unknown way"),
        ("-DgetStepCallbacks=renamed", "lacks functions that ebprof needs"),
    ],
)
def test_an_unknown_version_gets_no_callback(start, record, flag, reason):
    target = start(stand_in(flag))
    recording = record("--pid", target.pid, *ONLY)
    assert target.ask("aten::add") == "0"
    source = recording.stop().source("pytorch")

    assert source["status"] == "unavailable"
    assert reason in source["reason"]


def test_a_kept_capture_has_its_operators_steps_and_workers():
    result = report(KEPT)
    counts = {op["name"]: op["count"] for op in result["ops"]}

    assert [(s["name"], s["status"], s["lost"]) for s in result["sources"]] == [
        ("pytorch", "ok", 0)
    ]
    assert (counts["aten::conv2d"], counts["Optimizer.step#Adam.step"]) == (1, 1)
    assert (counts["ProfilerStep"], counts["load"]) == (2, 24)
    trace = run("export", KEPT, "--format", "chrome", "-o", "-").stdout
    assert '"Input Dims":"[[32, 3, 32, 32], [16, 3, 3, 3], [16], [], [], [], []]"' in trace
