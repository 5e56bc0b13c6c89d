"""--gpu-processes. The stand-in lists only processes that the test started."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import serving
import simulated
import simulated_nvml as nvml
from harness import EBPROF, PATIENCE, build, read_line, report, run, wait_until
from simulated_nvml import ABOVE_ANY_PID, CRASH, HANG, USERS

host, serve = nvml.host, serving.serve
ARGUMENTS = ["--gpu-processes", "--sources", "scopes"]

# It maps a file that has a GPU device's name, in a /dev of its own.
MAPPER = """
import mmap, os, sys
with open(sys.argv[1], "w+") as device:
    device.truncate(4096)
    mapping = mmap.mmap(device.fileno(), 4096)
print("ready", flush=True)
print(os.getpid(), flush=True)
sys.stdin.read()
"""


@pytest.fixture
def new_job(start):
    """As on a GPU, so that these tests also pass in a container."""

    def start_job(device="/dev/nvidia0", wrapper=()):
        setup = f"mount -t tmpfs none /dev && cp {library} {device} && exec $0"
        target = start("unshare", "--mount", *wrapper, "sh", "-c", setup, build("scoped.c"))
        target.ask(f"load 0 {device}")
        return target

    library = nvml.builds.cached(["gcc", "-shared", "-x", "c", "/dev/null"], [Path(__file__)], "x")
    return start_job


def work_by_pid(recording):
    pids = [span["pid"] for span in recording.spans(name="work")]
    return {pid: pids.count(pid) for pid in set(pids)}


def refusal(host, tmp_path, *arguments, status=1):
    result = run("-o", tmp_path / "out", *ARGUMENTS, *arguments, check=False, **host.options())
    assert (result.returncode, len(result.stderr.splitlines())) == (status, 1), result.stderr
    assert not (tmp_path / "out").exists()
    return result.stderr


@pytest.mark.guest
def test_the_users_of_any_gpu_are_recorded_and_nobody_else(host, new_job, record):
    first, second, third, bystander = jobs = [new_job() for _ in range(4)]
    host.set(gpus=2)
    host.list_users(first)
    host.list_users(second, first, gpu=1, kind="graphics")
    host.list_users(third, gpu=1, kind="mps")
    recording = record(*ARGUMENTS, **host.options())
    wait_until(lambda: all(job.ask("enabled") == "1" for job in jobs[:3]))
    assert bystander.ask("enabled") == "0"
    for count, job in enumerate(jobs, 1):
        job.ask(f"work {count}")
    for job in jobs[:3]:
        job.finish()
    assert work_by_pid(recording.wait()) == {first.pid: 1, second.pid: 2, third.pid: 3}
    assert " GPU process" in recording.stderr


@pytest.mark.slow
def test_a_later_user_joins_and_a_duration_outlasts_a_restart(host, new_job, record):
    early, late = new_job(), new_job()
    host.list_users(early)
    recording = record(*ARGUMENTS, "-d", "60m", **host.options())
    early.ask("work 1")
    early.finish()
    host.list_users(late)
    wait_until(lambda: late.ask("enabled") == "1")
    late.ask("work 2")
    assert work_by_pid(recording.stop()) == {early.pid: 1, late.pid: 2}
    assert recording.report["gpus"][0]["target_pids"] == f"{early.pid},{late.pid}"


def test_mig_instances_and_threads_give_one_target(host, new_job, record):
    job = new_job()
    job.ask("idle 0 opener")
    (thread,) = set(map(int, os.listdir(f"/proc/{job.pid}/task"))) - {job.pid}
    host.set(mig=1, compute=f"{thread}:1024 {job.pid}:1024")
    recording = record(*ARGUMENTS, **host.options())
    host.settle()
    assert "recording 1 GPU process;" in recording.stderr
    (gpu,) = recording.stop().report["gpus"]
    assert (gpu["target_pids"], gpu["mig"], gpu["utilization"]) == (str(job.pid), True, None)


def test_a_user_in_a_container_is_found_by_its_hosts_pid(host, new_job, record):
    outer = new_job(wrapper=("--pid", "--fork", "--kill-child"))
    pid = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
    host.set(compute=f"{pid}:1024")
    recording = record(*ARGUMENTS, **host.options())
    outer.ask("work 2")
    assert work_by_pid(recording.stop()) == {pid: 2}


def test_a_cuda_jobs_work_and_health_share_a_row(host, record, request):
    job = simulated.traceable_job()
    request.addfinalizer(job.kill)
    host.set(gpus=2)
    host.list_users(job)
    listing = run("--gpu-processes", "--sources", "cuda", "--dry-run", **host.options()).stdout
    assert f"pid {job.pid}" in listing

    recording = record("--gpu-processes", "--gpu", **host.options())
    host.settle()
    job.do("launch 3", "sync")
    used, spare = sorted(recording.stop().report["gpus"], key=lambda gpu: gpu["index"])
    assert len(recording.spans("kernel")) == 3
    assert (used["address"], used["sm_count"], used["sm_clock_mhz"]) == ("0000:3b:00.0", 132, 1950)
    assert used["used_by_target"] and used["busy_ns"] > 0 and not spare["used_by_target"]


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({}, "no process uses a GPU; start the job first"),
        ({"gpus": 0}, "found no GPU, so give --pid: NVML finds no GPU"),
        ({"nvmlInit_v2": nvml.DRIVER_NOT_LOADED}, "driver is not loaded"),
        ({"nvmlInit_v2": CRASH}, "NVML crashed; see whether nvidia-smi works, or give --pid"),
        ({"compute": f"{ABOVE_ANY_PID}:1 0:1"}, "host's pid namespace"),
        ({USERS: nvml.NO_PERMISSION, "mig": 1}, "NVML would not list the users of GPU 0"),
        pytest.param({USERS: HANG}, "NVML does not answer", marks=pytest.mark.slow),
    ],
)
def test_when_nobody_is_found(host, tmp_path, state, words):
    host.set(**state)
    assert words in refusal(host, tmp_path)


def test_without_a_usable_nvml(host, tmp_path):
    host.library.write_text("not a library")
    assert "found no GPU, so give --pid" in refusal(host, tmp_path)


def test_options_that_contradict_it(host, tmp_path):
    assert "turns off nvml" in refusal(host, tmp_path, "--sources", "-nvml", status=2)
    assert "more than one kind" in refusal(host, tmp_path, "--", "true", status=2)


def test_ctrl_c_ends_the_wait_for_nvml(host, tmp_path):
    host.set(nvmlInit_v2=HANG)
    command = [EBPROF, "-o", tmp_path / "out", *ARGUMENTS]
    with subprocess.Popen(command, stderr=subprocess.PIPE, **host.options()) as ebprof:
        host.wait_for_first("nvmlInit_v2", gpu=-1)
        ebprof.send_signal(signal.SIGINT)
        assert "interrupted before" in read_line(ebprof.stderr)


def test_a_crash_keeps_the_targets_and_says_that_no_more_join(host, new_job, record):
    host.list_users(job := new_job())
    recording = record(*ARGUMENTS, **host.options())
    host.set(all=CRASH)
    assert "no more GPU processes are found" in read_line(recording.process.stderr)
    job.ask("work 2")
    assert work_by_pid(recording.stop()) == {job.pid: 2}


@pytest.fixture
def in_container(host, tmp_path):
    """Runs ebprof beside a bystander, which is pid 1, and a process that has mapped `device`."""

    def run_there(device):
        script = f"""
            mount -t tmpfs none /dev && touch /dev/null && mkfifo /dev/in /dev/out || exit
            exec 3<>/dev/in 4<>/dev/out
            {sys.executable} -c "$0" {device} <&3 >&4 &
            read ready <&4; read pid <&4; echo $pid
            {EBPROF} -o {tmp_path}/out -d 300ms --gpu-processes --sources sched
        """
        namespace = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
        result = subprocess.run(
            [*namespace, "sh", "-c", script, MAPPER],
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            **host.options(),
        )
        return int(result.stdout.split()[0]), result

    return run_there


@pytest.mark.parametrize(
    "state",
    [
        {"compute": "1:1024"},
        {"mig": 1, USERS: nvml.NO_PERMISSION},
        {"nvmlInit_v2": HANG},
        {"nvmlInit_v2": nvml.VERSION_MISMATCH},
    ],
    ids=["the host's pids", "MIG", "hung", "mismatched"],
)
def test_where_nvml_cannot_say_they_are_found_by_their_mappings(
    host, in_container, tmp_path, state
):
    host.load_driver()
    host.set(**state)
    pid, result = in_container("/dev/nvidia-uvm")
    assert result.returncode == 0, result.stderr
    assert [process["pid"] for process in report(tmp_path / "out")["processes"]] == [pid]


def test_a_hosts_pid_is_not_taken_for_a_containers(host, in_container):
    host.load_driver()
    host.set(compute="1:1024")
    _, result = in_container("/dev/other")
    assert result.returncode == 1 and "host's pid namespace" in result.stderr


def test_amds_users_are_found_in_a_container(host, in_container, tmp_path):
    (host.folder / "class/kfd/kfd/proc/1").mkdir(parents=True)
    host.set(gpus=0)
    pid, _ = in_container("/dev/kfd")
    assert [process["pid"] for process in report(tmp_path / "out")["processes"]] == [pid]


def test_amds_users_are_found_on_the_host(host, new_job, record):
    job = new_job("/dev/kfd")
    (host.folder / f"class/kfd/kfd/proc/{job.pid}").mkdir(parents=True)
    host.set(gpus=0)
    recording = record(*ARGUMENTS, **host.options())
    job.ask("work 2")
    assert work_by_pid(recording.stop()) == {job.pid: 2}


def test_a_caller_of_serve_chooses_only_among_them(host, new_job, serve):
    first, second, bystander = jobs = [new_job() for _ in range(3)]
    host.list_users(first, second)
    server = serve(*ARGUMENTS, **host.options())
    keys = {"ebprof_pid": bystander.pid}
    assert serving.refusal(server.profile, keys=keys)[0] == "PERMISSION_DENIED"
    call = server.begin_profile(serving.FOR_EVER, keys={"ebprof_pid": second.pid})
    server.wait_for("recording ")
    assert [job.ask("enabled") for job in jobs] == ["0", "1", "0"]
    call.cancel()
