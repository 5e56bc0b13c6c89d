"""The onnxruntime source on a stand-in. tests/frameworks has the tests on the real library."""

import pytest
from harness import build


def stand_in(*flags):
    return build("onnxruntime_stand_in.cc", "-s", "-pie", "-fPIE", *flags, name="onnxruntime")


@pytest.mark.guest
def test_an_exception_passes_the_probes_and_ends_its_spans(start, record):
    target = start(stand_in())
    recording = record("--pid", target.pid, "--sources", "onnxruntime")
    answers = [target.ask(command) for command in ("run", "throw", "run")]
    recording.stop()

    assert answers == ["model_run", "thrown", "model_run"]
    for name in "model_run", "fc":
        spans = sorted(recording.spans(name=name), key=lambda span: span["ts"])
        assert ["unfinished" in span["args"] for span in spans] == [False, True, False]
    assert {
        (span["args"]["op_type"], span["args"]["provider"]) for span in recording.spans("cpu_op")
    } == {("MatMul", "CPUExecutionProvider")}


def test_a_node_is_named_although_its_memory_is_not_mapped_in(start, record):
    target = start(stand_in())
    recording = record("--pid", target.pid, "--sources", "onnxruntime")
    assert target.ask("evict") == "model_run"
    source = recording.stop().source("onnxruntime")

    assert (source["status"], source["lost"], recording.count("fc")) == ("ok", 0, 1)


@pytest.mark.parametrize(
    "flag, reason",
    [
        ("-DMOVED", "keeps its nodes in a way that ebprof does not know"),
        ("-DLaunchKernelStep=Renamed", "the function that runs a node was not found"),
    ],
)
def test_an_unknown_version_gets_no_names(start, record, flag, reason):
    target = start(stand_in(flag))
    recording = record("--pid", target.pid, "--sources", "onnxruntime")
    assert target.ask("run") == "model_run"
    source = recording.stop().source("onnxruntime")

    assert source["status"] == "unavailable"
    assert reason in source["reason"]
    assert not recording.spans("cpu_op")
