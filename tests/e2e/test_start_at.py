"""--start-at: the window opens at a given time, and nothing else waits for it."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import EBPROF, PATIENCE, read_line, report, run

QUICK = ("--sources", "sched", "--format", "none")


@pytest.fixture
def start():
    started = []

    def start(*command):
        pipes = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
        started.append(subprocess.Popen(list(map(str, command)), bufsize=0, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_the_window_opens_at_the_time_or_the_delay_is_told(start, tmp_path):
    at = time.time() + 0.8
    run("--pid", start("cat").pid, "--start-at", f"@{at:.6f}", "-d", "50ms", "-o", tmp_path, *QUICK)
    result = report(tmp_path)
    late = result["start_unix_ns"] / 1e9 - at
    assert late > -0.001
    assert late < 0.011 or any("after its start time" in text for text in result["warnings"])
    assert result["duration_ns"] == 50_000_000


def test_a_missed_time_is_told_and_the_recording_is_made(start, tmp_path):
    at = int(time.time()) - 5
    result = run("--pid", start("cat").pid, "--start-at", at, "-d", "20ms", "-o", tmp_path, *QUICK)
    assert "s after its start time" in result.stderr
    assert any("after its start time" in text for text in report(tmp_path)["warnings"])


@pytest.mark.parametrize("ending", ["interrupted", "the target ended"])
def test_a_far_time_loads_nothing_and_can_be_given_up(start, tmp_path, ending):
    target = start("cat")
    ebprof = start(EBPROF, "--pid", target.pid, "--start-at", "+1h", "-o", tmp_path / "out")
    assert read_line(ebprof.stderr).startswith("waiting until")
    assert not [fd for fd in Path(f"/proc/{ebprof.pid}/fd").iterdir() if "bpf" in os.readlink(fd)]
    if ending == "interrupted":
        ebprof.send_signal(signal.SIGINT)
    else:
        target.kill()
    assert ebprof.wait(PATIENCE) == 1
    assert f"{ending} before the recording" in ebprof.stderr.read().decode()
    assert not (tmp_path / "out").exists()


def test_a_command_starts_at_once_with_its_signals_unblocked(start, tmp_path):
    command = ("grep", "--line-buffered", "-h", "^SigBlk", "/proc/self/status", "-")
    ebprof = start(EBPROF, "--start-at", "+1h", "-o", tmp_path / "out", "--", *command)
    assert int(read_line(ebprof.stdout).split()[1], 16) == 0
    errors = ebprof.communicate(timeout=PATIENCE)[1].decode()
    assert ebprof.returncode == 1 and "the target ended before" in errors


def test_the_children_that_a_command_has_by_then_are_recorded(start, tmp_path):
    script = "sleep 1000 & echo $!; read line; kill $!"
    ebprof = start(EBPROF, "--start-at", "+0.7s", "-o", tmp_path, *QUICK, "--", "sh", "-c", script)
    child = int(read_line(ebprof.stdout))
    while not (line := read_line(ebprof.stderr)).startswith("recording"):
        assert line and "already had" not in line
    ebprof.communicate(b"\n", timeout=PATIENCE)
    assert ebprof.returncode == 0
    assert child in [process["pid"] for process in report(tmp_path)["processes"]]


@pytest.mark.parametrize("text", ["soon", "10", "25:00", "2026-02-30T10:00:00", "+0s"])
def test_what_is_no_time_is_refused(text):
    result = run("--pid", os.getpid(), "--start-at", text, check=False)
    assert result.returncode == 2 and "is not a time; write it like" in result.stderr
