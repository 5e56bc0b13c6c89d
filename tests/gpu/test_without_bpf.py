"""In a container that refuses BPF, what needs none is still recorded."""

import os
import signal
import subprocess
import sys

import pytest
import simulated
from harness import EBPROF, PATIENCE, chrome_events, read_line, report, spans, wait_until

# What a container's root usually has, and ptrace.
CONTAINER = ["setpriv", "--bounding-set=-all,+dac_override,+sys_ptrace,+setuid,+setgid,+kill"]


@pytest.fixture
def job():
    job = simulated.traceable_job()
    yield job
    job.kill()


@pytest.fixture
def confined(tmp_path):
    started = []

    def start(*arguments, wrapper=CONTAINER, **options):
        command = [*wrapper, EBPROF, "-o", tmp_path / "out", *map(str, arguments)]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        started.append(subprocess.Popen(command, bufsize=0, **pipes, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate(timeout=PATIENCE)


def wait_for_line(pipe, start):
    said = line = ""
    while not line.startswith(start):
        assert (line := read_line(pipe)), said
        said += line
    return said


def finish(process):
    _, said = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, said


def test_gpu_activity_is_recorded_and_the_rest_is_unavailable(job, confined, tmp_path):
    ebprof = confined("--pid", job.pid, "--gpu")
    assert "only what needs no BPF" in wait_for_line(ebprof.stderr, "recording")
    job.do("launch gemm 5", "sync")
    ebprof.send_signal(signal.SIGINT)
    finish(ebprof)
    assert [span["name"] for span in spans(chrome_events(tmp_path / "out"), "kernel")] == [
        "gemm"
    ] * 5
    sources = {source["name"]: source for source in report(tmp_path / "out")["sources"]}
    assert sources["cupti"]["status"] == "ok"
    for name in ("scopes", "sched", "cuda"):
        assert (sources[name]["status"], sources[name]["reason"]) == ("unavailable", "it needs BPF")
    assert job.finish() == 0


def test_a_second_recording_finds_the_agent_there(job, confined, tmp_path):
    for name in ("first", "second"):
        ebprof = confined("--pid", job.pid, "--gpu", "-o", tmp_path / name)
        wait_for_line(ebprof.stderr, "recording")
        job.do(f"launch {name}", "sync")
        ebprof.send_signal(signal.SIGINT)
        finish(ebprof)
        assert [span["name"] for span in spans(chrome_events(tmp_path / name), "kernel")] == [name]


def test_new_threads_are_known_and_it_ends_with_the_target(job, confined, tmp_path):
    ebprof = confined("--pid", job.pid, "--gpu")
    wait_for_line(ebprof.stderr, "recording")
    before = set(os.listdir(f"/proc/{job.pid}/task"))
    job.do("busy 1")
    (thread,) = set(os.listdir(f"/proc/{job.pid}/task")) - before
    wait_until(lambda: int(job.ask("launches")) > 2000)
    job.do("rest")
    assert job.finish() == 0
    finish(ebprof)
    calls = spans(chrome_events(tmp_path / "out"), name="cuLaunchKernel")
    assert {(call["pid"], call["tid"]) for call in calls} == {(job.pid, int(thread))}


@pytest.mark.parametrize("how", ["subprocess.run(job)", "os.execv(job[0], job)"])
@pytest.mark.parametrize("wrapper", [CONTAINER, []], ids=["without", "as with BPF"])
def test_a_commands_children_and_execs_are_followed(confined, tmp_path, how, wrapper):
    """The launcher has loaded the driver, so only seeing its exec gives the job a new look."""
    job = f"job = ['{simulated.job_program()}']; ctypes.CDLL('libcuda.so.1').cuInit(0)"
    wait = "while 'libcupti' not in open('/proc/self/maps').read(): time.sleep(0.01)"
    launcher = f"import ctypes, os, subprocess, time; {job}\n{wait}\n{how}"
    environment = simulated.environment(simulated.cupti())
    ebprof = confined(
        "--gpu", "--", sys.executable, "-c", launcher, env=environment, wrapper=wrapper
    )
    wait_for_line(ebprof.stderr, "loading the agent")
    wait_for_line(ebprof.stdout, "ready")
    wait_for_line(ebprof.stderr, "loading the agent")

    def ask(command):
        ebprof.stdin.write(f"{command}\n".encode())
        return read_line(ebprof.stdout).strip()

    ask(f"load {simulated.cupti()}")
    wait_until(lambda: ask("call sim_cupti_attached") == "1")
    for _ in range(20):
        ask("launch gemm")
        ask("sleep 20")
    finish(ebprof)
    assert {span["name"] for span in spans(chrome_events(tmp_path / "out"), "kernel")} == {"gemm"}


def test_sources_that_never_ran_are_not_said_to_have_lost_or_found_anything(confined):
    ebprof = confined("--gpu", "--", "true")
    summary, _ = ebprof.communicate(timeout=PATIENCE)
    assert b"it needs BPF" in summary
    assert b"LOST" not in summary and b"--func" not in summary


def test_func_is_not_recommended_where_it_would_fail(confined):
    summary, _ = confined("--sources", "nvml", "--", "true").communicate(timeout=PATIENCE)
    assert b"only what needs no BPF" in summary and b"--func" not in summary


@pytest.mark.parametrize("options", [[], ["--gpu", "--func", "main"], ["--sources", "sched"]])
def test_it_still_fails_if_bpf_is_what_was_asked_for(job, confined, tmp_path, options):
    ebprof = confined("--pid", job.pid, *options)
    _, said = ebprof.communicate(timeout=PATIENCE)
    assert ebprof.returncode == 1 and b"run it privileged" in said
    assert not (tmp_path / "out").exists()
