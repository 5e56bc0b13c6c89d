"""The onnxruntime source on older wheels."""

import environments
import pytest
from harness import build
from test_onnxruntime import RUNS, counts, nodes, own_nodes, own_profile
from test_onnxruntime import models as models


@pytest.mark.parametrize("version", ["1.17", "1.19", "1.23"])
def test_python_has_the_nodes_of_its_own_profiler(start, record, models, version):
    python = environments.python(f"onnxruntime-{version}")
    target = start(python, environments.PROGRAMS / "onnx_server.py", models)
    for model in "dense", "looped":
        target.ask(f"open {model} profiled")
    recording = record("--pid", target.pid, "--sources", "onnxruntime")
    for model in "dense", "looped":
        assert target.ask(f"run {model} {RUNS} 1") == "0"
    recording.stop()

    profile = own_profile(target, "dense") + own_profile(target, "looped")
    assert counts(nodes(recording)) == counts(own_nodes(profile))
    assert recording.report["steps"]["count"] == 2 * RUNS
    assert recording.source("onnxruntime")["status"] == "ok"


@pytest.mark.parametrize("version", ["1.19", "1.23"])
def test_a_c_program(start, record, models, version):
    packages = environments.python(f"onnxruntime-{version}").parents[1]
    [library] = packages.glob("lib/*/site-packages/onnxruntime/capi/libonnxruntime.so.*")
    target = start(build(environments.PROGRAMS / "onnx_client.c"), library, models / "dense.onnx")
    recording = record("--pid", target.pid, "--sources", "onnxruntime")
    assert target.ask(f"run {RUNS}") == "done"
    recording.stop()

    assert recording.report["steps"]["count"] == recording.count("fc1") == RUNS
