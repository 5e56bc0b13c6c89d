"""An NVML that is missing, untrusted, slow, hung or crashing, and what doctor says of it."""

import contextlib
import ctypes
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import simulated_nvml as nvml
from harness import EBPROF, PATIENCE, report, run, wait_until
from simulated_nvml import ACTIVITY, CRASH, HANG

host, job = nvml.host, nvml.job
NOBODY = 65534


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    return False


def monitor_of(host):
    wait_until(host.loaders)
    return host.loaders()[0][0]


def doctor_on(host, **options):
    findings = run("doctor", **host.options(**options)).stdout
    return re.search(r"^(\w+) +source nvml +(.*)", findings, re.M).groups()


@pytest.fixture
def no_library(host):
    """Also hides the real one, on a host that has it."""
    host.library.unlink()
    options = host.options()

    def enter():
        host.enter()
        with contextlib.suppress(OSError):
            ctypes.CDLL(nvml.SONAME)
            maps = Path("/proc/self/maps").read_text()
            nvml.made_up_pci.bind(b"/dev/null", re.search(r"/\S+nvidia-ml\S+", maps)[0].encode())

    return options | {"preexec_fn": enter}


def test_a_host_without_a_gpu_has_no_such_source_and_no_monitor(no_library, job, record):
    recording = record("--pid", job.pid, **no_library)
    pid = recording.process.pid
    assert Path(f"/proc/{pid}/task/{pid}/children").read_text() == ""
    assert "nvml" not in [source["name"] for source in recording.stop().report["sources"]]
    assert recording.report["gpus"] is None

    source = record("--pid", job.pid, "--sources", "+nvml", **no_library).stop().source("nvml")
    assert (source["status"], source["reason"]) == ("unavailable", "this host has no NVIDIA driver")


def test_a_driver_without_its_library_is_explained(host, no_library, job, record):
    host.load_driver()
    source = record("--pid", job.pid, **no_library).stop().source("nvml")
    assert source["status"] == "unavailable" and "DRIVER_CAPABILITIES" in source["reason"]


def test_a_driver_that_was_left_out_is_not_loaded(host):
    host.pci.slot().add(nvml.made_up_pci.GPU)
    assert "driver is not loaded" in doctor_on(host)[1]
    assert host.loaders() == []


def test_it_is_on_by_default_in_a_process_of_its_own(host, job, record):
    host.list_users(job)
    recording = record("--pid", job.pid, **host.options())
    host.settle()
    ((monitor, _),) = host.loaders()
    assert monitor != recording.process.pid
    assert "nvidia-ml" not in Path(f"/proc/{recording.process.pid}/maps").read_text()
    assert recording.stop().report["gpus"][0]["used_by_target"]
    wait_until(lambda: not is_running(monitor))


def test_a_dry_run_loads_nothing(host, job):
    assert "nvml: " in run("--pid", job.pid, "--dry-run", **host.options()).stdout
    assert host.loaders() == []


@pytest.mark.parametrize("fault", ["folder's owner", "file's owner", "open above", "link", "empty"])
def test_a_library_that_others_could_choose_is_not_loaded(host, job, record, fault):
    folder = host.library.parent
    path = {"empty": "/nonexistent:"}.get(fault, str(folder))
    if fault.endswith("owner"):
        os.chown(folder if fault.startswith("folder") else host.library, NOBODY, NOBODY)
    elif fault == "open above":
        host.folder.chmod(0o777)
    elif fault == "link":
        (host.folder / "theirs").mkdir()
        os.chown(host.folder / "theirs", NOBODY, NOBODY)
        host.library.symlink_to(shutil.move(host.library, host.folder / "theirs"))
    recording = record("--pid", job.pid, "--sources", "nvml", cwd=folder, **host.options(path))
    findings = run("doctor", cwd=folder, **host.options(path)).stdout
    assert re.search(f"limited +source nvml +{host.library} is not loaded", findings)
    source = recording.stop().source("nvml")
    assert source["status"] == "unavailable" and "other than root" in source["reason"]
    assert host.loaders() == []


def test_nvml_cannot_load_from_an_untrusted_folder_either(host):
    (theirs := host.folder / "theirs").mkdir()
    os.chown(theirs, NOBODY, NOBODY)
    assert doctor_on(host, path=f"{theirs}:.:{host.library.parent}")[0] == "ok"
    assert host.loaders()[0][1] == str(host.library.parent)


def test_the_targets_own_library_is_not_used(host, start, job, no_library, record):
    host.install()
    target = start(job.process.args[0], env=host.options()["env"] | {"LD_PRELOAD": host.library})
    options = no_library | {"env": no_library["env"] | {"LD_LIBRARY_PATH": ""}}
    assert record("--pid", target.pid, "--sources", "nvml", **options).stop().report["gpus"] is None
    assert [pid for pid, _ in host.loaders()] == [target.pid]


def test_ebprof_can_be_started_through_the_loader(host):
    loader = re.search(r"/\S+/ld-\S+", Path("/proc/self/maps").read_text())[0]
    result = subprocess.run(
        [loader, EBPROF, "doctor"],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        **host.options(),
    )
    assert re.search("ok +source nvml .* of 1 GPU", result.stdout)


@pytest.mark.parametrize(
    ("state", "verdict", "words"),
    [
        ({"gpus": 2}, "ok", "of 2 GPUs, with driver 999.1"),
        ({"gpus": 0}, "limited", "NVML finds no GPU"),
        ({"nvmlInit_v2": nvml.VERSION_MISMATCH}, "limited", "differ in version; reboot"),
        ({"nvmlInit_v2": CRASH}, "limited", "NVML crashed"),
        ({"gpus": 2, "1.all": nvml.GPU_IS_LOST}, "limited", "only 1 of 2 GPUs"),
    ],
)
def test_doctor(host, state, verdict, words):
    host.set(**state)
    found = doctor_on(host)
    assert found[0] == verdict and words in found[1]


def test_doctor_lists_each_source_once():
    listed = re.findall(r"^\w+ +source (\w+) +(.*)", run("doctor").stdout, re.M)
    refusal = run("--sources", "none", "--", "true", check=False).stderr
    assert [name for name, _ in listed] == refusal.split("choose from ")[1].strip().split(", ")
    assert len({text for _, text in listed}) == len(listed)


@pytest.mark.parametrize(
    ("result", "words"), [(nvml.DRIVER_NOT_LOADED, "is not loaded"), (CRASH, "NVML crashed")]
)
def test_a_failed_start_leaves_the_other_sources(host, job, record, result, words):
    host.set(nvmlInit_v2=result)
    recording = record("--pid", job.pid, "--sources", "nvml,scopes", **host.options())
    monitor = monitor_of(host)
    wait_until(lambda: not is_running(monitor))
    job.ask("work 3")
    source = recording.stop().source("nvml")
    assert source["status"] == "unavailable" and words in source["reason"]
    assert recording.count("work") == 3 and recording.report["gpus"] is None


@pytest.mark.parametrize(
    "function", ["nvmlInit_v2", "nvmlDeviceRegisterEvents", ACTIVITY, nvml.EVENTS, "nvmlShutdown"]
)
def test_a_call_that_never_returns_holds_nothing_up(host, job, record, function):
    host.set(**{function: HANG})
    recording = record("--pid", job.pid, "--sources", "nvml,scopes", **host.options())
    if function in (nvml.EVENTS, "nvmlShutdown"):
        host.settle()
    else:
        host.wait_for_first(function, gpu=-1 if function == "nvmlInit_v2" else 0)
    job.ask("work 3")
    assert recording.stop().count("work") == 3
    assert job.ask("enabled") == "0"
    assert all(gpu["utilization"] != 0 for gpu in recording.report["gpus"] or [])
    wait_until(lambda: not is_running(monitor_of(host)))


def test_a_monitor_that_cannot_be_killed_holds_nothing_up(host, job, record):
    """Its tracer holds it at the start of its exit, with its files open, as a driver would."""
    seize, trace_exit, detach = 0x4206, 0x40, 17
    libc = ctypes.CDLL(None)
    host.set(nvmlInit_v2=HANG)
    recording = record("--pid", job.pid, "--sources", "nvml,scopes", **host.options())
    monitor = monitor_of(host)
    assert libc.ptrace(seize, monitor, None, ctypes.c_void_p(trace_exit)) == 0
    try:
        assert "had not answered" in recording.stop().source("nvml")["reason"]
        assert is_running(monitor)
    finally:
        recording.kill()
        while os.WIFSTOPPED(os.waitpid(monitor, 0)[1]) and libc.ptrace(detach, monitor, 0, 0):
            pass


@pytest.mark.slow
def test_a_late_start_is_not_waited_for(host, job, record):
    host.set(nvmlInit_v2=HANG)
    recording = record("--pid", job.pid, "--sources", "nvml", **host.options())
    wait_until(lambda: run("report", recording.folder, check=False).returncode == 0)
    wait_until(lambda: report(recording.folder)["duration_ns"] > 1e9)
    host.set(nvmlInit_v2=0)
    host.settle()
    (gpu,) = recording.stop().report["gpus"]
    assert gpu["utilization"] == pytest.approx(0.9)
    assert 0 < gpu["measured_ns"] < recording.report["duration_ns"] - 1e9
    assert "into the recording to start" in recording.source("nvml")["reason"]


@pytest.mark.slow
def test_the_time_of_a_hang_is_not_measured(host, job, record):
    recording = record("--pid", job.pid, "--sources", "nvml", **host.options())
    host.settle()
    host.set(**{ACTIVITY: HANG})
    host.wait_for(nvml.EVENTS, gpu=-1, more=55)
    host.send_event(0, nvml.XID, 119)
    host.set(**{ACTIVITY: 0})
    host.wait_for(ACTIVITY)
    (gpu,) = recording.stop().report["gpus"]
    assert gpu["measured_ns"] < recording.report["duration_ns"] - 1e9
    assert gpu["xids"] == "119"
    source = recording.source("nvml")
    assert source["status"] == "partial" and "NVML hung" in source["reason"]


@pytest.mark.slow
def test_counts_that_stop_early_give_no_total(host, job, record):
    """Slow calls have put the next reading far off, and the last one never comes."""
    host.set(delay_us=50000)
    recording = record("--pid", job.pid, "--sources", "nvml", **host.options())
    host.wait_for_first(nvml.COUNTS, count=2)
    host.wait_for(nvml.EVENTS, gpu=-1, more=3)
    host.set(**{nvml.COUNTS: HANG})
    host.wait_for(nvml.EVENTS, gpu=-1, more=25)
    gpu = recording.stop().report["gpus"][0]
    assert (gpu["nvlink_sent_bytes"], gpu["nvlink_sent_bytes_per_s"]) == (None, 0)
    assert 0 < gpu["counted_ns"] < recording.report["duration_ns"] - 3e9


@pytest.mark.slow
def test_after_a_crash_nothing_is_claimed(host, job, record):
    recording = record("--pid", job.pid, "--sources", "nvml,scopes", **host.options())
    host.settle()
    host.wait_for(nvml.COUNTS)
    host.set(**{ACTIVITY: CRASH})
    wait_until(lambda: not is_running(monitor_of(host)))
    wait_until(lambda: "NVML crashed" in run("report", recording.folder, check=False).stdout)
    job.ask("work 3")
    (gpu,) = recording.stop().report["gpus"]
    assert gpu["utilization"] == pytest.approx(0.9)
    assert gpu["xid_errors"] is gpu["ecc_uncorrected"] is gpu["used_by_target"] is None
    assert recording.source("nvml")["status"] == "partial" and recording.count("work") == 3


@pytest.mark.slow
def test_slow_calls_are_made_less_often(host, job, record):
    """Four calls of 10 ms may take 2% of the time, so they come 2 s apart and not 0.2 s."""
    host.set(delay_us=10000)
    recording = record("--pid", job.pid, "--sources", "nvml", **host.options())
    host.wait_for_first(ACTIVITY, count=4)
    assert recording.stop().report["duration_ns"] > 4e9


def test_the_monitor_dies_with_ebprof_and_the_capture_is_readable(host, job, record):
    recording = record("--pid", job.pid, "--sources", "nvml", **host.options())
    wait_until(lambda: "400 W" in run("report", recording.folder, check=False).stdout)
    host.set(all=HANG)
    recording.kill()
    wait_until(lambda: not is_running(monitor_of(host)))
    assert recording.report["truncated"] and recording.report["gpus"][0]["sm_clock_mhz"] == 1950


def test_the_monitors_end_is_not_taken_for_the_commands(host, record):
    recording = record(
        "--sources", "nvml,sched", "--", "cat", stdin=subprocess.PIPE, **host.options()
    )
    host.settle()
    os.kill(monitor_of(host), signal.SIGKILL)
    assert [p["command_line"] for p in recording.wait().report["processes"]] == ["cat"]
    assert "cat" not in recording.stderr.split("\n", 1)[1]


def test_the_monitor_is_no_target_in_ebprofs_own_cgroup(cgroup, host, job, record):
    def enter():
        (cgroup / "cgroup.procs").write_text("0")
        host.enter()

    (cgroup / "cgroup.procs").write_text(str(job.pid))
    options = host.options() | {"preexec_fn": enter}
    recording = record("--cgroup", cgroup, "--sources", "nvml,sched", **options)
    host.settle()
    job.finish()
    assert [process["pid"] for process in recording.wait().report["processes"]] == [job.pid]


def test_the_monitor_cannot_be_run_by_hand():
    result = run("internal-gpu-monitor", check=False, stdin=subprocess.DEVNULL)
    assert result.returncode == 2 and "runs this command itself" in result.stderr


def test_with_no_gpu_the_monitor_shuts_nvml_down_and_leaves_at_once(host, job, record):
    host.set(gpus=0)
    recording = record("--pid", job.pid, "--sources", "nvml", **host.options())
    wait_until(lambda: not is_running(monitor_of(host)))
    assert host.calls("nvmlShutdown", gpu=-1) == 1
    assert recording.stop().source("nvml")["reason"] == "NVML finds no GPU"
