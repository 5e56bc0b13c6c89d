"""Which CUPTI --gpu uses, and how far NVIDIA's own gets without a GPU."""

import re
import shutil
import sys
from pathlib import Path

import pytest
import simulated
import toolkits
from harness import ROOT
from injecting import ALLOW, KILL, seccomp_filter
from tracing import assert_refused, assert_whole, kernel_names

CONFINE = """
import ctypes, os, struct, sys
code = ctypes.create_string_buffer(open(sys.argv[1], "rb").read())
program = struct.pack("HP", len(code) // 8, ctypes.addressof(code))
assert ctypes.CDLL(None).prctl(22, ctypes.c_ulong(2), program) == 0
os.execv(sys.argv[2], sys.argv[2:])
"""
JOBS_OWN_CALLS = ["execve", "arch_prctl", "set_tid_address", "pause", "exit_group"]


def place(folder, version=toolkits.MAIN):
    folder.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(simulated.cupti(version), folder))


def loaded_cuptis(job):
    lines = Path(f"/proc/{job.pid}/maps").read_text().splitlines()
    return {Path(line.split()[-1]) for line in lines if "/libcupti" in line}


def assert_traced_with(library, job, recording):
    job.do("launch one", "sync")
    assert_whole(recording.stop())
    assert kernel_names(recording) == ["one"]
    assert library in loaded_cuptis(job)


@pytest.fixture
def bare_job(jobs):
    """It has no CUPTI on its path, and cannot see a toolkit that the host may have."""
    hide = 'for f in /usr/local /opt; do mount -t tmpfs none $f; done; exec "$0"'
    wrapper = ["unshare", "--mount", "sh", "-c", hide]
    return lambda **variables: jobs(make=simulated.Job, wrapper=wrapper, **variables)


def test_the_jobs_own_is_never_joined_by_a_second(bare_job, trace, tmp_path):
    job, own = bare_job(), place(tmp_path / "own", "12.9")
    job.do(f"load {own}")
    recording = trace(job, "--cupti", place(tmp_path / "named"))
    assert_traced_with(own, job, recording)
    assert loaded_cuptis(job) == {own}
    assert "--cupti was not used" in recording.source("cupti")["reason"]


@pytest.mark.parametrize("as_folder", [False, True])
def test_a_named_one(bare_job, trace, tmp_path, as_folder):
    job, named = bare_job(), place(tmp_path / "named")
    assert_traced_with(named, job, trace(job, "--cupti", named.parent if as_folder else named))


def test_the_wheel_beside_the_jobs_packages_comes_first(bare_job, trace, tmp_path):
    wheel = place(tmp_path / "site-packages/nvidia/cuda_cupti/lib", "12.9")
    place(tmp_path / "cuda/lib64")
    job = bare_job(CUDA_HOME=tmp_path / "cuda")
    package = shutil.copy("/usr/lib/x86_64-linux-gnu/libz.so.1", tmp_path / "site-packages")
    job.do(f"load {package}")
    assert_traced_with(wheel, job, trace(job))


@pytest.mark.parametrize(("driver", "major"), [(12080, "12"), (13000, "13"), (14000, "13")])
def test_the_newest_that_suits_the_driver(bare_job, trace, tmp_path, driver, major):
    folder = tmp_path / "extras/CUPTI/lib64"
    place(folder, "12.9"), place(folder, "13.0")
    job = bare_job(CUDA_HOME=tmp_path, SIM_DRIVER_VERSION=driver)
    assert_traced_with(folder / f"libcupti.so.{major}", job, trace(job))


def test_one_that_is_newer_than_the_driver_does_not_spoil_the_next_try(bare_job, trace, tmp_path):
    job = bare_job(SIM_DRIVER_VERSION=12080)
    new, old = place(tmp_path, "13.0"), place(tmp_path, "12.9")
    assert_refused(trace(job, "--cupti", new).stop(), "use an older CUPTI")
    assert_traced_with(old, job, trace(job, "--cupti", old))


@pytest.mark.parametrize(
    ("options", "variables", "words"),
    [
        ([], {}, "no libcupti.so was found"),
        (["--cupti", "/missing/libcupti.so"], {}, "it cannot load /missing/libcupti.so"),
        (["--cupti", "/usr/lib/x86_64-linux-gnu/libz.so.1"], {}, "that is not CUPTI"),
        ([], {"SIM_DRIVER_VERSION": 11080}, "ebprof needs 12 or later"),
    ],
)
def test_none_to_use(bare_job, trace, options, variables, words):
    job = bare_job(**variables)
    assert_refused(trace(job, *options).stop(), words)
    assert job.finish() == 0


def test_an_unknown_major_version(jobs, trace):
    assert_refused(trace(jobs(api_version=140000)).stop(), "API version 140000")


def test_pytorch_with_a_hidden_copy_gets_no_second(jobs, trace, tmp_path):
    job = jobs()
    torch = shutil.copy("/usr/lib/x86_64-linux-gnu/libz.so.1", tmp_path / "libtorch_cuda.so")
    job.do(f"load {torch}")
    assert_refused(trace(job).stop(), "two copies can crash")
    assert not loaded_cuptis(job)


def test_a_copy_that_is_linked_in_and_exported(bare_job, trace, tmp_path):
    job = bare_job()
    job.do(f"load {shutil.copy(simulated.cupti(), tmp_path / 'libframework.so')}")
    recording = trace(job)
    job.do("launch one", "sync")
    assert kernel_names(recording.stop()) == ["one"]


@pytest.mark.parametrize("version", toolkits.VERSIONS)
def test_nvidias_own_fails_cleanly_without_its_driver(bare_job, trace, version):
    job = bare_job(SIM_DRIVER_VERSION=13050)
    for _ in range(2):
        recording = trace(job, "--cupti", toolkits.lib(version)).stop()
        assert_refused(recording, "no newer than the driver")
        job.do("launch one", "sync", "child")
    assert {library.parent for library in loaded_cuptis(job)} == {toolkits.lib(version)}
    assert job.finish() == 0


def confined_job(jobs, path, default, actions):
    wrapper = [sys.executable, "-c", CONFINE, seccomp_filter(path, default, actions)]
    return jobs(wrapper=wrapper, SIM_DRIVER_VERSION=13050)


@pytest.mark.parametrize("version", toolkits.VERSIONS)
def test_nvidias_own_makes_only_system_calls_that_were_checked(jobs, trace, tmp_path, version):
    lists = [ROOT / "user/record/agent_link.c", ROOT / "user/inject/seccomp_x86_64.c"]
    checked = re.findall(r"SYSTEM_CALL\((\w+)\)", "".join(path.read_text() for path in lists))
    allowed = dict.fromkeys(checked + JOBS_OWN_CALLS, ALLOW)
    job = confined_job(jobs, tmp_path / "filter", KILL, allowed)
    assert_refused(trace(job, "--cupti", toolkits.lib(version)).stop(), "no newer than the driver")
    assert job.finish() == 0


def test_a_filter_that_would_kill_the_job_for_cuptis_calls(jobs, trace, tmp_path):
    job = confined_job(jobs, tmp_path / "filter", ALLOW, {"connect": KILL})
    assert_refused(trace(job).stop(), "would kill it for connect")
    assert job.finish() == 0
