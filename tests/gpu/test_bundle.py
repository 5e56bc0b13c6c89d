"""The bundle for `make test-gpu`, run against the stand-ins so that its checks are not untested."""

import os
import re
import shutil
import subprocess
import zipfile

import builds
import bundle
import pytest
import simulated
import simulated_nvml
import staleness
import toolkits
from harness import ROOT, report
from test_without_bpf import CONTAINER

pytestmark = pytest.mark.slow

# NVIDIA's runtime does not start on the stand-in driver. They share their code with other checks.
NEED_THE_RUNTIME = [
    "activity.kernels_through_a_stripped_runtime",
    "calls.a_shared_runtime",
    "calls.a_static_runtime",
    "calls.a_stripped_runtime",
]
# The stand-in NVML would have to be told the pid of a job that the check has yet to start.
NOT_TRIED = ["health.gpu_processes_finds_a_job"]
# They name NVIDIA's CUPTI, and are otherwise the first check of their subject.
NOT_TRIED += ["activity.the_cupti_of_cuda_12", "counters.the_cupti_of_cuda_12"]

# Appended to the bundle's harness: ebprof seems to lose every third event and to triple figures.
SABOTAGE = """
honest_events, honest_report = chrome_events, report

def chrome_events(folder):
    seen, kept = {}, []
    for event in honest_events(folder):
        kind = event["ph"], event.get("name")
        seen[kind] = seen.get(kind, 0) + 1
        kept += [event] if event["ph"] != "X" or seen[kind] % 3 else []
    return kept

def report(path):
    result = honest_report(path)
    for row in result["counters"] + (result["gpus"] or []):
        for key in ("mean", "total", "sm_clock_mhz", "pcie_from_device_bytes_per_s"):
            row[key] = row.get(key) and row[key] * (3 if key in ("mean", "total") else 1000)
    return result
"""
SEE_SABOTAGE = [
    "activity.a_graph_that_was_made_earlier",
    "activity.a_target_that_exits_meanwhile",
    "activity.copies_and_memsets",
    "activity.kernels_follow_their_launches",
    "activity.kernels_through_the_driver",
    "activity.peer_copies",
    "calls.the_driver",
    "counters.bytes_have_the_right_direction_and_unit",
    "counters.samples_line_up_with_kernels",
    "counters.sm_activity_agrees_with_events",
    "health.a_busy_gpu",
    "nccl.collectives_and_sends",
    "ranges.each_holds_its_kernel",
    "ranges.ranges_have_their_names",
    "torch.calls_and_ranges",
    "torch.it_agrees_with_pytorchs_profiler_which_works_afterwards",
]

CRASH = """
def test_crash(rig):
    target = rig.start_program("driver")
    target.process.send_signal(11)
    assert target.finish() == 0
"""


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    path = tmp_path_factory.mktemp("build") / "gpu-bundle.pyz"
    bundle.pack(path)
    return path


@pytest.fixture
def stand_ins(tmp_path):
    """The environment of a host that has them all."""
    nvml = simulated_nvml.Host(tmp_path / "nvml")
    nvml.set(name="Simulated H100")
    nvtx = tmp_path / "nvtx/libnvtx3interop.so.1"
    nvtx.parent.mkdir()
    nvtx.symlink_to(toolkits.lib() / nvtx.name)
    nccl = builds.stand_in("nccl", "libnccl.so.2")
    libraries = [simulated.driver(), simulated.sampling_cupti(), nccl, nvml.library, nvtx]
    return {
        "LD_LIBRARY_PATH": ":".join(str(library.parent) for library in libraries),
        "PYTHONPATH": str(builds.STAND_INS / "torch"),
        "SIM_NVML": str(nvml.folder),
        "SIM_PM_LOCKS": str(tmp_path / "locks"),
    }


def run_bundle(packed, out, *arguments, wrapper=(), **variables):
    """Returns the process, and each check's outcome."""
    command = [*wrapper, "/usr/bin/python3", "-S", packed, "--check-seconds=600", "--seconds=3600"]
    environment = {"PATH": "/usr/bin:/bin", "OUT": str(out), "EBPROF_TEST_PATIENCE": "120"}
    result = subprocess.run(
        [*command, *arguments], env=environment | variables, cwd="/", capture_output=True, text=True
    )
    print(result.stdout, result.stderr)
    outcomes = re.findall(r"^(passed|FAILED|not run) +([\w.]+)", result.stdout, re.MULTILINE)
    return result, {name: outcome for outcome, name in outcomes}


def altered(packed, copy, name, change):
    with zipfile.ZipFile(packed) as old, zipfile.ZipFile(copy, "w") as new:
        for member in old.infolist():
            data = old.read(member)
            member.compress_type = zipfile.ZIP_STORED
            new.writestr(member, change(data.decode()) if member.filename == name else data)
    return copy


def test_the_bundle_leaves_room_for_the_checkout_in_64_mib(packed):
    assert packed.stat().st_size < 48 << 20


def test_checks_pass_on_the_stand_ins_and_leave_their_recordings(packed, stand_ins, tmp_path):
    listed = run_bundle(packed, tmp_path, "--list")[0].stdout.split()
    checks = [name for name in listed if name not in NOT_TRIED]
    result, outcomes = run_bundle(packed, tmp_path, *checks, **stand_ins)
    assert outcomes == dict.fromkeys(checks, "passed") | dict.fromkeys(NEED_THE_RUNTIME, "not run")
    assert result.returncode == 0
    assert "says nothing about hardware" in result.stdout
    assert (tmp_path / "test-gpu.log").read_text() == result.stdout
    with zipfile.ZipFile(tmp_path / "recordings.zip") as kept:
        assert report(kept.extract("calls.the_driver-recording0.ebprof", tmp_path))["events"]


def test_wrong_results_fail_and_leave_evidence(packed, stand_ins, tmp_path):
    broken = altered(packed, tmp_path / "b.pyz", "tests/e2e/harness.py", lambda t: t + SABOTAGE)
    result, outcomes = run_bundle(broken, tmp_path, *SEE_SABOTAGE, **stand_ins)
    assert outcomes == dict.fromkeys(SEE_SABOTAGE, "FAILED")
    assert result.returncode == 1
    verdicts = re.findall(r"^FAILED .*", result.stdout, re.MULTILINE)
    assert all("AssertionError" in verdict for verdict in verdicts)
    for evidence in ("kernels = [{", "thread ", "said: recording pid", "| "):
        assert evidence in result.stdout
    with zipfile.ZipFile(tmp_path / "failures.zip") as kept:
        assert {name.split("-")[0] for name in kept.namelist()} == set(SEE_SABOTAGE)


def test_in_a_container_the_agent_and_nvml_are_checked(packed, stand_ins, tmp_path):
    expected = {
        "activity.kernels_through_the_driver": "passed",
        "counters.sm_activity_agrees_with_events": "passed",
        "health.a_busy_gpu": "passed",
        "calls.the_driver": "not run",
        "ranges.ranges_have_their_names": "not run",
    }
    result, outcomes = run_bundle(packed, tmp_path, *expected, wrapper=CONTAINER, **stand_ins)
    assert outcomes == expected
    assert "2 not run" in result.stdout.splitlines()[-1]


def test_on_an_older_glibc_the_programs_get_the_bundles(packed, stand_ins, tmp_path):
    newer = altered(
        packed, tmp_path / "b.pyz", "manifest.json", lambda t: t.replace("glibc 2.", "glibc 3.")
    )
    checks = ["activity.kernels_through_the_driver", "calls.the_driver"]
    assert run_bundle(newer, tmp_path, *checks, **stand_ins)[1] == dict.fromkeys(checks, "passed")


def test_the_hosts_libraries_do_not_replace_the_bundles(packed, stand_ins, tmp_path):
    """A file that is no library stands for one that does not suit the bundle's loader."""
    nvml = tmp_path / "nvml/lib"
    (nvml / "libbpf.so.1").write_text("not the bundle's" * 100)
    assert run_bundle(packed, tmp_path, "a_busy_gpu", **stand_ins)[0].returncode == 0


def test_what_cannot_run_is_not_passed(packed, stand_ins, tmp_path):
    checks = ["activity.peer_copies", "counters.sm_activity", "torch.calls_and_ranges"]
    lacking = {"SIM_DEVICES": "1", "PYTHONPATH": "", "SIM_PM_FAILS": "cuptiPmSamplingEnable:35"}
    result, outcomes = run_bundle(packed, tmp_path, *checks, **stand_ins | lacking)
    assert list(outcomes.values()) == ["not run"] * 3
    assert "0 passed, 0 failed, 3 not run" in result.stdout
    assert "No module named 'torch'" in result.stdout and "ERR_NVGPUCTRPERM" in result.stdout
    assert result.returncode == 1


def test_an_unexplained_error_of_cupti_is_a_failure(packed, stand_ins, tmp_path):
    failing = stand_ins | {"SIM_PM_FAILS": "cuptiPmSamplingSetConfig:1"}
    outcomes = run_bundle(packed, tmp_path, "counters.sm_activity", **failing)[1]
    assert list(outcomes.values()) == ["FAILED"]


def test_a_crash_leaves_its_stack(packed, stand_ins, tmp_path):
    name = "tests/gpu/hardware/test_health.py"
    crashing = altered(packed, tmp_path / "b.pyz", name, lambda text: text + CRASH)
    result, outcomes = run_bundle(crashing, tmp_path, "health.crash", **stand_ins)
    assert outcomes == {"health.crash": "FAILED"} and "ended with status -11" in result.stdout
    assert re.search(r"said: \S+/programs/driver\(\+0x", result.stdout)


def test_each_subject_has_a_turn_before_any_has_a_second(packed, tmp_path):
    listed = run_bundle(packed, tmp_path, "--list")[0].stdout.split()
    subjects = [name.split(".")[0] for name in listed]
    assert set(subjects[: len(set(subjects))]) == set(subjects)


def test_a_check_that_hangs_is_ended_and_so_is_the_run(packed, stand_ins, tmp_path):
    limits = ["--check-seconds=5", "--seconds=14"]
    stuck = stand_ins | {"SIM_CUPTI_START_MS": "600000"}
    result, outcomes = run_bundle(packed, tmp_path, *limits, "activity.", **stuck)
    assert "passed" not in outcomes.values()
    assert "the time ran out" in result.stdout and result.returncode == 1
    if shutil.which("gdb"):
        assert re.search(r"#\d+ .*cuptiSubscribe", result.stdout)


@pytest.fixture
def checkout(packed, tmp_path):
    """A copy with the bundle and nothing else built, as on a GPU host."""
    copy = tmp_path / "checkout"
    for name in [*staleness.digests(ROOT), "tests/tests.mk", "tests/lint.mk"]:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    (copy / "build").mkdir()
    shutil.copy(packed, copy / "build")
    return copy


def make_test_gpu(checkout):
    """The copy has no scripts, so any attempt to build fails."""
    environment = {"PATH": os.environ["PATH"], "CUDA_VISIBLE_DEVICES": ""}
    command = ["make", "-s", "test-gpu"]
    return subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)


def test_without_a_gpu_make_fails_in_a_line_and_builds_nothing(checkout):
    result = make_test_gpu(checkout)
    assert result.returncode != 0
    assert result.stderr.startswith("no NVIDIA GPU here, so nothing was checked")
    assert [path.name for path in (checkout / "build").iterdir()] == ["gpu-bundle.pyz"]


def test_a_stale_bundle_is_not_run_unawares(checkout, stand_ins, tmp_path):
    with (checkout / "agent/agent.c").open("a") as source:
        source.write("\n")
    reason = "was built before agent/agent.c changed"
    result = make_test_gpu(checkout)
    assert result.returncode != 0 and reason in result.stderr
    assert "scripts/packages" in result.stderr and "NVIDIA" not in result.stderr

    packed = checkout / "build/gpu-bundle.pyz"
    result, outcomes = run_bundle(packed, tmp_path, "calls.the_driver", **stand_ins)
    assert (result.returncode, outcomes) == (1, {}) and reason in result.stderr
    result, _ = run_bundle(packed, tmp_path, "--stale", "calls.the_driver", **stand_ins)
    assert result.returncode == 0 and reason in result.stdout
