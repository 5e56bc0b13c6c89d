"""Waits for the GIL, against delays that the program measures itself."""

from pathlib import Path

import pytest
import pythons
from harness import ROOT, report, run, wait_until
from python_checks import WAIT, check_held, gil_waits
from python_stacks import job_command


def wait_for_futex(tid):
    wait_until(lambda: Path(f"/proc/{tid}/syscall").read_text().startswith("202 "))


@pytest.mark.guest
def test_a_thread_that_is_kept_from_the_gil(start, record):
    target = start(*job_command(pythons.DEBIAN))
    recording = record("--pid", target.pid)
    answer = target.ask("hold 2")
    check_held(recording.stop(), target.pid, 2, answer)
    assert f"in all; thread {answer.split()[0]} " in " ".join(recording.summary.split())


def test_threads_that_compete_sleep_only_for_the_gil(start, record):
    target = start(*job_command(pythons.DEBIAN))
    recording = record("--pid", target.pid)
    tids = list(map(int, target.ask("compete 0.2").split()))
    threads = [t for t in recording.stop().report["threads"] if t["tid"] in tids]
    assert len(threads) == 2
    for thread in threads:
        asleep = thread["blocked_ns"] - thread["uninterruptible_ns"]
        assert 0 < 0.95 * asleep <= thread["gil_wait_ns"]
        assert thread["gil_wait_ns"] < asleep + thread["runnable_ns"] + thread["running_ns"] / 4
    sleeps = [s for s in recording.spans("sched", "blocked") if s["args"].get("tid") in tids]
    for_gil = [sleep for sleep in sleeps if sleep["args"].get("blocked_in") == "gil"]
    assert sum(s["dur"] for s in for_gil) > 0.9 * sum(s["dur"] for s in sleeps)


def test_other_waits_are_not_for_the_gil(start, record):
    alone, locked = (start(*job_command(pythons.DEBIAN)) for _ in range(2))
    parked = int(locked.ask("park"))
    wait_for_futex(parked)
    recording = record("--pid", f"{alone.pid},{locked.pid}")
    alone.ask("calls 0.1")
    locked.ask("lock_wait 0.1")
    recording.stop()
    assert gil_waits(recording) == {alone.pid: 0, locked.pid: 0, parked: 0}
    assert not recording.spans(name=WAIT)
    assert "GIL" not in recording.summary


def test_a_wait_that_never_ends(start, record):
    target = start(*job_command(pythons.DEBIAN))
    waiter = int(target.ask("hang"))
    wait_for_futex(waiter)
    recording = record("--pid", target.pid, "-d", "0.6s").wait()
    (wait,) = recording.spans(name=WAIT)
    assert (wait["tid"], wait["args"]["holder_tid"]) == (waiter, target.pid)
    assert gil_waits(recording) == {waiter: pytest.approx(wait["dur"] * 1000), target.pid: 0}
    assert wait["dur"] > 50_000  # many sleeps


def test_without_the_scheduler_they_are_not_measured(start, record):
    target = start(*job_command(pythons.DEBIAN))
    recording = record("--pid", target.pid, "--sources", "samples,python")
    target.ask("hold 1")
    recording.stop()
    assert recording.report["python"]["processes"][0]["gil_measured"] is False
    assert set(gil_waits(recording).values()) <= {None}
    assert "need the source sched" in recording.source("python")["reason"]


def test_a_capture_of_format_1_keeps_its_waits_and_frames():
    capture = ROOT / "tests/data/format-1-python.ebprof"
    result = report(capture)
    assert result["python"]["processes"] == [
        {"pid": 21894, "version": "3.11.2", "gil_measured": True}
    ]
    waits = {thread["tid"]: thread["gil_wait_ns"] for thread in result["threads"]}
    assert waits == {21894: 363832, 21975: 0, 22014: 200078905, 22017: 110479935}
    (spans,) = [op for op in result["ops"] if op["name"] == WAIT]
    assert (spans["count"], spans["unfinished"]) == (2, 1)
    folded = run("export", capture, "--format", "folded", "-o", "-").stdout
    assert ";middle (python_job.py:109);inner (python_job.py:105);" in folded
