"""The way into a job with the real ebprof: refusals, and forks while a library is being loaded."""

import contextlib
import os
import select
import signal
import subprocess
from pathlib import Path

import injecting
import pytest
import simulated
from harness import EBPROF, PATIENCE, read_line, wait_until
from test_agent_life import agent_threads


@pytest.fixture
def job():
    job = simulated.traceable_job(CHURN_LIBRARY=injecting.library())
    yield job
    job.kill()


@contextlib.contextmanager
def running(*command):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(list(map(str, command)), **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_refusal_is_explained_and_the_rest_is_recorded(job, record):
    os.kill(job.pid, signal.SIGSTOP)
    wait_until(lambda: injecting.status(job.pid, "State") == "T")
    recording = record("--pid", job.pid, "--gpu")
    os.kill(job.pid, signal.SIGCONT)
    job.do("steps 3")
    recording.stop()
    source = recording.source("cupti")
    assert source["status"] == "unavailable"
    assert f"process {job.pid} is stopped; continue it with kill -CONT" in source["reason"]
    assert source["reason"] in " ".join(recording.summary.split())
    assert recording.count("forward") == 3
    assert "ebprof-agent" not in Path(f"/proc/{job.pid}/maps").read_text()


def library_that_waits(folder):
    """It depends on a named pipe, which holds the loader half way for as long as that is open."""
    pipe, library = folder / "pipe", folder / "libcupti.so"
    shared = ["gcc", "-shared", "-fPIC", "-nostdlib", injecting.PROGRAMS / "inject/library.c"]
    subprocess.run([*shared, "-o", pipe], check=True)
    subprocess.run([*shared, "-Wl,--no-as-needed", pipe, "-o", library], check=True)
    pipe.unlink()
    os.mkfifo(pipe)
    return library, pipe


def open_once_it_is_read(pipe):
    opened = []

    def try_to_open():
        with contextlib.suppress(OSError):
            opened.append(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))
        return opened

    wait_until(try_to_open)
    return opened[0]


@pytest.mark.parametrize("loader", ["stub", "agent"])
def test_no_child_is_forked_with_the_loader_half_way(job, tmp_path, loader):
    def fork_is_held_or_over():
        call = Path(f"/proc/{job.pid}/syscall").read_text().split()[0]
        waits = [str(injecting.call_numbers()[name]) for name in ("futex", "clock_nanosleep")]
        return call in waits or select.select([job.process.stdout], [], [], 0)[0]

    job.do(f"load {injecting.churn_library()}")
    assert job.ask("call load_in_child") == "waiting"
    library, pipe = library_that_waits(tmp_path)
    commands = {
        "stub": [injecting.driver(), job.pid, library, "count_call", int(PATIENCE * 1000)],
        "agent": [EBPROF, "--pid", job.pid, "--gpu", "--cupti", library, "-o", tmp_path / "out"],
    }
    with running(*commands[loader]):
        writer = open_once_it_is_read(pipe)
        job.tell("sync")
        wait_until(fork_is_held_or_over)
        os.close(writer)
        assert job.read() == "1"


def test_the_user_can_interrupt_the_wait_for_a_safe_point(tmp_path):
    job = simulated.traceable_job(SIM_EVENTS_BY_EPOLL=1)
    try:
        job.do(f"load {injecting.churn_library()}")
        assert job.ask("call await_input") == "waiting"
        injecting.wait_until_asleep(job.pid)
        with running(EBPROF, "--pid", job.pid, "--gpu", "-o", tmp_path / "out") as ebprof:
            while "loading the agent" not in (line := read_line(ebprof.stderr)):
                assert line
            ebprof.send_signal(signal.SIGINT)
            output = b"".join(ebprof.communicate(timeout=PATIENCE)).decode()
        assert "had not started" in output and "safe point" not in output, output
        assert "ebprof-agent" not in Path(f"/proc/{job.pid}/maps").read_text()
        assert job.ask("sync") == "1"
    finally:
        job.kill()


def test_the_calls_that_are_checked_are_all_that_a_recording_makes(tmp_path, record):
    """The filter kills for any call but the job's own and those that ebprof has asked for."""
    allowed = dict.fromkeys(["read", "write", "exit_group"], injecting.ALLOW)

    def record_confined():
        path = injecting.seccomp_filter(tmp_path / "filter", injecting.KILL, allowed)
        job = simulated.traceable_job(FILTERS=path, SIM_EVENTS_BY_EPOLL=1)
        try:
            job.do(f"load {injecting.churn_library()}", "call confine")
            source = record("--pid", job.pid, "--gpu").stop().source("cupti")
            wait_until(lambda: not agent_threads(job.pid))
            assert job.ask("launches") == "0"
        finally:
            job.kill()
        return source

    injecting.allow_what_is_asked(allowed, record_confined()["reason"])
    assert record_confined()["status"] == "ok"
