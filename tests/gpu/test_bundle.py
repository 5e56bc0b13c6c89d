"""The bundle for `make test-gpu`, run against the stand-ins so that its checks are not untested."""

import os
import re
import subprocess
import zipfile

import builds
import bundle
import pytest
from harness import ROOT, report

ON_STAND_INS = [
    "calls.the_driver",
]


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    path = tmp_path_factory.mktemp("build") / "gpu-bundle.pyz"
    bundle.pack(path)
    return path


def stand_ins():
    libraries = [builds.stand_in("cuda", "libcuda.so.1")]
    return {"LD_LIBRARY_PATH": ":".join(str(library.parent) for library in libraries)}


def run_bundle(packed, out, *arguments, wrapper=(), **variables):
    """Returns the process, and each check's outcome."""
    command = [*wrapper, "/usr/bin/python3", "-S", packed, "--check-seconds=600", "--seconds=3600"]
    environment = {"PATH": "/usr/bin:/bin", "OUT": str(out), "EBPROF_TEST_PATIENCE": "120"}
    result = subprocess.run(
        [*command, *arguments], env=environment | variables, capture_output=True, text=True
    )
    outcomes = re.findall(r"^(passed|FAILED|not run) +([\w.]+)", result.stdout, re.MULTILINE)
    return result, {name: outcome for outcome, name in outcomes}


def test_the_bundle_is_small(packed):
    assert packed.stat().st_size < 40 << 20


def test_checks_pass_on_the_stand_ins_and_leave_their_recordings(packed, tmp_path):
    result, outcomes = run_bundle(packed, tmp_path, *ON_STAND_INS, **stand_ins())
    assert outcomes == dict.fromkeys(ON_STAND_INS, "passed"), result.stdout + result.stderr
    assert result.returncode == 0
    assert "says nothing about hardware" in result.stdout
    assert (tmp_path / "test-gpu.log").read_text() == result.stdout
    with zipfile.ZipFile(tmp_path / "recordings.zip") as kept:
        assert report(kept.extract("calls.the_driver-recording0.ebprof", tmp_path))["events"]


def test_what_cannot_run_is_not_passed(packed, tmp_path):
    checks = ["activity.peer_copies", "calls.a_shared_runtime", "torch.calls_and_ranges"]
    result, outcomes = run_bundle(packed, tmp_path, *checks, **stand_ins(), SIM_DEVICES="1")
    assert outcomes == dict.fromkeys(checks, "not run")
    assert "0 passed, 0 failed, 3 not run" in result.stdout
    assert "No module named 'torch'" in result.stdout
    assert result.returncode == 1


def test_without_a_gpu_make_fails_in_a_line_and_builds_nothing(packed):
    result = subprocess.run(
        ["make", "-s", "test-gpu", f"BUILD={packed.parent}", "CC=false"],
        cwd=ROOT,
        env={"PATH": os.environ["PATH"], "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert result.returncode != 0
    assert result.stderr.startswith("no NVIDIA GPU here, so nothing was checked")
    assert list(packed.parent.iterdir()) == [packed]
