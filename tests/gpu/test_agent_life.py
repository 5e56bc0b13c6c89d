"""The agent's life in a target, with the cupti source as its user."""

import os
import re
import resource
import signal
import subprocess
from pathlib import Path

import builds
import pytest
import simulated
from harness import BUILD, EBPROF, PATIENCE, read_line, run, wait_until


@pytest.fixture
def new_job():
    jobs = []

    def start_job(**options):
        jobs.append(simulated.traceable_job(**options))
        return jobs[-1]

    yield start_job
    for job in jobs:
        job.kill()


@pytest.fixture
def job(new_job):
    return new_job()


def read_if_there(path):
    try:
        return path.read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def agent_threads(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return [task for task in tasks if read_if_there(task / "comm") == "ebprof-agent\n"]


def mapped_copies(pid, name):
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return len({line.split()[4] for line in lines if f"memfd:{name}" in line})


def descriptors(pid):
    return sorted(os.listdir(f"/proc/{pid}/fd"))


def wait_until_it_has_left(pid):
    wait_until(lambda: not agent_threads(pid))
    assert mapped_copies(pid, "ebprof-channel") == 0


def record_kernels(record, job, count):
    recording = record("--pid", job.pid, "--gpu")
    job.do(f"launch work {count}", "sync")
    recording.stop()
    assert len(recording.spans("kernel")) == count
    return recording


def reason(recording):
    source = recording.source("cupti")
    return source["status"], source["reason"]


@pytest.mark.guest
def test_it_leaves_nothing_running_and_is_reused(job, record):
    before = descriptors(job.pid)
    for count in (3, 5, 7):
        recording = record_kernels(record, job, count)
        assert f"loading the agent into process {job.pid}" in recording.stderr
        wait_until_it_has_left(job.pid)
        assert mapped_copies(job.pid, "ebprof-agent") == 1
        assert descriptors(job.pid) == before
    assert job.finish() == 0


def test_its_thread_blocks_signals(job, record):
    record("--pid", job.pid, "--gpu")
    # A second one guards the exit handlers until just after the start.
    wait_until(lambda: len(agent_threads(job.pid)) == 1)
    (thread,) = agent_threads(job.pid)
    blocked = int(re.search(r"SigBlk:\s+(\w+)", (thread / "status").read_text())[1], 16)
    open_to = {number for number in signal.valid_signals() if not blocked >> (number - 1) & 1}
    assert open_to == {signal.SIGKILL, signal.SIGSTOP}


def test_it_is_not_loaded_unless_needed_and_allowed(job, record):
    recording = record("--pid", job.pid)
    job.do("launch work", "sync")
    assert len(recording.stop().spans("cuda_driver", "cuLaunchKernel")) == 1
    refusal = run("--pid", job.pid, "--gpu", "--read-only", check=False)
    assert refusal.returncode == 2
    assert "--gpu needs the agent" in refusal.stderr
    assert mapped_copies(job.pid, "ebprof-agent") == 0


def test_a_dry_run_only_describes_it(job):
    plan = run("--pid", job.pid, "--gpu", "--dry-run").stdout
    assert f"pid {job.pid}: the agent, loaded by ptrace, for cupti" in plan
    assert mapped_copies(job.pid, "ebprof-agent") == 0


@pytest.mark.guest
def test_it_stops_by_itself_when_ebprof_is_killed(job, record):
    job.do("busy 2")
    recording = record("--pid", job.pid, "--gpu")
    assert agent_threads(job.pid)
    recording.kill()
    wait_until_it_has_left(job.pid)
    job.do("rest")
    record_kernels(record, job, 4)
    assert job.finish() == 0


def test_a_recording_right_after_a_killed_one_waits_its_turn(job, record):
    record("--pid", job.pid, "--gpu").kill()
    record_kernels(record, job, 4)


def test_a_suspended_ebprof_says_that_the_agent_left(job, record):
    recording = record("--pid", job.pid, "--gpu")
    job.do("launch work 3", "sync")
    recording.process.send_signal(signal.SIGSTOP)
    wait_until_it_has_left(job.pid)
    recording.process.send_signal(signal.SIGCONT)
    status, why = reason(recording.stop())
    assert status == "partial"
    assert "ebprof was suspended" in why
    assert len(recording.spans("kernel")) == 3


def test_a_second_ebprof_records_the_rest(job, record):
    first, second = record("--pid", job.pid, "--gpu"), record("--pid", job.pid, "--gpu")
    job.do("launch work 3", "sync")
    status, why = reason(second.stop())
    assert status == "unavailable"
    assert "another ebprof is using its agent" in why
    assert len(second.spans("cuda_driver", "cuLaunchKernel")) == 3
    job.do("launch work 2", "sync")
    assert len(first.stop().spans("kernel")) == 5


def test_forked_children_have_no_part_in_it(job, record):
    before = descriptors(job.pid)
    recording = record("--pid", job.pid, "--gpu")
    job.do("launch work 2", *["child"] * 20)
    worker = int(job.ask("worker"))
    wait_until(lambda: mapped_copies(worker, "ebprof-channel") == 0)
    assert descriptors(worker) == before
    job.do("launch work 3", "sync")
    recording.stop()
    assert len(recording.spans("kernel")) == 5
    assert recording.source("cupti")["status"] == "ok"
    assert not agent_threads(worker)


def test_a_target_that_exits_sends_its_last_work(job, record):
    recording = record("--pid", job.pid, "--gpu")
    job.do("launch work 6", "sync")
    assert job.finish() == 0
    assert len(recording.wait().spans("kernel")) == 6
    assert recording.source("cupti")["status"] == "ok"


def test_a_killed_target_is_marked_partial(job, record):
    recording = record("--pid", job.pid, "--gpu")
    job.kill()
    status, why = reason(recording.wait())
    assert status == "partial"
    assert "could not send its last events" in why


def test_a_file_size_limit_is_not_run_into(job, record):
    resource.prlimit(job.pid, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    status, why = reason(record("--pid", job.pid, "--gpu").stop())
    assert status == "unavailable"
    assert "file size limit" in why
    assert job.finish() == 0


def test_a_target_with_no_free_descriptor_is_unharmed(job, record):
    used = len(descriptors(job.pid))
    resource.prlimit(job.pid, resource.RLIMIT_NOFILE, (used, used))
    status, why = reason(record("--pid", job.pid, "--gpu").stop())
    assert status == "unavailable"
    assert "open files" in why
    job.do("launch work", "sync")


def test_no_child_is_forked_with_the_exit_handlers_locked(new_job, record):
    library = builds.program("exit_list.c", "-D_GNU_SOURCE", "-shared", "-fPIC")
    job = new_job(LD_PRELOAD=library, SIM_CUPTI_START_MS=300)
    # A fork that is under way while the agent is first loaded does not run its handlers.
    record("--pid", job.pid, "--gpu", "--sources", "cupti").stop()
    job.do("launch work", "sync")
    wait_until_it_has_left(job.pid)
    assert job.ask("call fork_often") == "forking"
    record("--pid", job.pid, "--gpu", "--sources", "cupti").stop()
    assert job.ask("sync") == "0"


def abandon_an_endless_start(new_job, folder):
    job = new_job(SIM_CUPTI_START_MS=3_600_000)
    command = [EBPROF, "--pid", str(job.pid), "--gpu", "-o", folder / "abandoned"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as ebprof:
        while "waiting for the agent" not in (line := read_line(ebprof.stderr)):
            assert line
        wait_until(lambda: len(agent_threads(job.pid)) == 2)
        ebprof.send_signal(signal.SIGINT)
        assert "had not started" in ebprof.communicate(timeout=PATIENCE)[1].decode()
    return job


def test_the_user_can_interrupt_a_slow_start(new_job, tmp_path):
    abandon_an_endless_start(new_job, tmp_path).do("launch work", "sync")


@pytest.mark.slow
def test_an_endless_start_does_not_keep_the_target_from_exiting(new_job, tmp_path):
    job = abandon_an_endless_start(new_job, tmp_path)
    job.process.stdin.close()
    assert job.process.wait(30 + PATIENCE) == 0


@pytest.mark.slow
def test_an_endless_start_is_not_blamed_on_another_ebprof(new_job, tmp_path, record):
    job = abandon_an_endless_start(new_job, tmp_path)
    status, why = reason(record("--pid", job.pid, "--gpu").stop())
    assert status == "unavailable"
    assert "still busy with an earlier recording" in why


def dynamic_symbols(path, which):
    listing = subprocess.check_output(["nm", "-D", which, path], text=True)
    return [line.split()[-1] for line in listing.splitlines()]


@pytest.mark.parametrize("library", sorted(BUILD.glob("embedded/*.so")), ids=lambda path: path.name)
def test_what_goes_into_a_target_needs_no_more_than_glibc_2_17(library):
    old = set()
    for file in ("libc.so.6", "ld-linux-x86-64.so.2"):
        for symbol in dynamic_symbols(f"/lib/x86_64-linux-gnu/{file}", "--defined-only"):
            match = re.fullmatch(r"(\w+)@+GLIBC_2\.(\d+)[.\d]*", symbol)
            if match and int(match[2]) <= 17:
                old.add(match[1])
    needed = dynamic_symbols(library, "--undefined-only")
    assert needed
    assert [symbol for symbol in needed if symbol not in old] == []
