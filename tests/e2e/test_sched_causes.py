"""Each sleep says what kind of call it is in, and each wait for a CPU whether a limit held it."""

import os
from pathlib import Path

import pytest
from counting import limit_cpu, throttling
from harness import ROOT, build, chrome_events, run, spans, wait_until
from storage import own_machine

LOCKS = "mutex shared_mutex robust_mutex pi_mutex timed_mutex rust_mutex flock record_lock"
KINDS = {
    "lock": LOCKS,
    "futex": "join condition semaphore barrier",
    "sleep": "nanosleep empty_select",
    "poll": "poll epoll",
    "accept": "accept",
    "recv": "tcp_read",
    "send": "tcp_write",
    "pipe": "pipe unix_socket eventfd open",
    "child": "waitpid",
    None: "pause",
}
EXPECTED = {name: kind for kind, names in KINDS.items() for name in names.split()}


def blocked(compiler=None):
    return build("blocked.c", compiler=compiler)


def block(target, names):
    """Returns the threads' names by id, once all have stayed asleep for a while."""
    target.ask(f"block {' '.join(names)}")
    tasks, seen = Path(f"/proc/{target.pid}/task"), []

    def are_settled():
        try:
            seen.append([(task / "schedstat").read_text() for task in tasks.iterdir()])
            states = {(task / "stat").read_text().split()[2] for task in tasks.iterdir()}
        except (FileNotFoundError, ProcessLookupError):
            return False
        return "R" not in states and seen[-5:] == 5 * seen[-1:]

    wait_until(are_settled)
    named = {int(task.name): (task / "comm").read_text().strip() for task in tasks.iterdir()}
    return {tid: name for tid, name in named.items() if name in names}


def states(recording, name, tid):
    found = [s for s in recording.spans("sched", name) if s["args"].get("tid", s["tid"]) == tid]
    return sorted(found, key=lambda span: span["ts"])


def last_sleeps(recording, names):
    return {name: states(recording, "blocked", tid)[-1]["args"] for tid, name in names.items()}


def kinds(sleeps):
    return {name: sleep.get("blocked_in") for name, sleep in sleeps.items()}


@pytest.mark.parametrize(
    "compiler, sources",
    [pytest.param("gcc", "sched,io,net", marks=pytest.mark.guest), ("musl-gcc", "sched")],
)
def test_each_kind_before_and_after_the_attach(start, record, tmp_path, compiler, sources):
    os.mkfifo(tmp_path / "fifo")
    early, late = (start(blocked(compiler), tmp_path / "fifo") for _ in range(2))
    early_names = block(early, EXPECTED)
    recording = record("--pid", f"{early.pid},{late.pid}", "--sources", sources)
    late_names = block(late, EXPECTED)
    recording.stop()

    for names in early_names, late_names:
        sleeps = last_sleeps(recording, names)
        assert kinds(sleeps) == EXPECTED
        hashes = {name: sleep["futex"] for name, sleep in sleeps.items() if "futex" in sleep}
        assert sorted(hashes) == sorted(KINDS["futex"].split())
        assert len(set(hashes.values())) > 2


def test_a_stuck_fuse_mount_is_a_file_or_a_fault(start, record, tmp_path):
    with own_machine(tmp_path) as machine:
        point, real = machine.add_fuse()
        (real / "data").write_bytes(bytes(4096))
        target = start(*machine.command(blocked(), point / "other", point / "data"))
        recording = record("--pid", target.pid, "--sources", "sched")
        machine.hang_fuse()
        names = block(target, ["open", "fsync", "touch"])
        sleeps = last_sleeps(recording.stop(), names)
    assert kinds(sleeps) == {"open": "file", "fsync": "file", "touch": "fault"}
    assert sleeps["fsync"]["state"] == "S"


def test_short_sleeps_have_their_kind_and_nothing_is_throttled(start, record):
    target = start(blocked())
    recording = record("--pid", target.pid, "--sources", "sched")
    target.ask("doze")
    sleeps = states(recording.stop(), "blocked", target.pid)
    assert {sleep["args"]["blocked_in"] for sleep in sleeps} - {"fault"} == {"pipe", "sleep"}
    assert sum(sleep["args"]["blocked_in"] == "sleep" for sleep in sleeps) > 100
    assert not any("throttled" in span["args"] for span in recording.spans("sched", "runnable"))


@pytest.mark.guest
@pytest.mark.parametrize("work", ["spin", "doze"])
def test_throttled_time_is_what_the_cgroup_counts(cpu_cgroup, start, record, work):
    target = start(blocked())
    os.sched_setaffinity(target.pid, [min(os.sched_getaffinity(0))])
    (cpu_cgroup / "below/cgroup.procs").write_text(str(target.pid))
    recording = record("--pid", target.pid, "--sources", "sched,counters")
    limit_cpu(cpu_cgroup, 10_000)
    before = throttling(cpu_cgroup)[1]
    target.ask(work)
    limit_cpu(cpu_cgroup, None)
    counted_ns = throttling(cpu_cgroup)[1] - before
    waits = states(recording.stop(), "runnable", target.pid)
    flagged_ns = 1000 * sum(wait["dur"] for wait in waits if wait["args"].get("throttled"))
    # After its release a thread may still have to wait its turn.
    assert 0 < 0.9 * counted_ns <= flagged_ns <= 2 * counted_ns


def test_a_capture_from_before_these_arguments_has_none(tmp_path):
    capture = ROOT / "tests/data/format-1.ebprof"
    run("export", capture, "--format", "chrome", "-o", tmp_path / "trace.json")
    found = spans(chrome_events(tmp_path), "sched")
    assert any(span["name"] == "blocked" for span in found)
    assert not any({"blocked_in", "futex", "throttled"} & set(s.get("args", {})) for s in found)
