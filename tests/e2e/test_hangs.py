"""Each thread's stack and wait reason at both ends of a capture, and the stacks of long waits."""

import os
import re
import signal
import time
from pathlib import Path

import pytest
import pythons
from harness import PROGRAMS, ROOT, Recording, Target, build, report, run, wait_until

ENDS = ("first_stack", "last_stack")
MS = 1_000_000


def switch_counts(pid):
    """None unless every thread is asleep or stopped."""
    texts = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status")]
    if all(re.search(r"State:\s[ST]", text) for text in texts):
        return [text.partition("\nvoluntary")[2].splitlines()[:2] for text in texts]
    return None


def let_settle(pid):
    def is_still():
        before = switch_counts(pid)
        time.sleep(0.05)
        return before and before == switch_counts(pid)

    wait_until(is_still)


def names(stack, kind="native"):
    return [frame["name"] for frame in stack["frames"] if frame["kind"] == kind]


def by_name(result):
    return {thread["name"]: thread for thread in result["threads"]}


def total_in(profile, name):
    return sum(each["total_ns"] for each in profile["functions"] if each["name"] == name)


@pytest.fixture(scope="module")
def hung(tmp_path_factory):
    """A read-only recording of a program that hung before it began."""
    target = Target(build("hung.c"), "locks")
    try:
        port, child = target.ask("").split()
        let_settle(target.pid)
        before = switch_counts(target.pid)
        folder = tmp_path_factory.mktemp("hung")
        recording = Recording(folder, "-p", target.pid, "-d", "300ms", "--read-only").wait()
        recording.was_disturbed = switch_counts(target.pid) != before
        recording.pid, recording.port, recording.child = target.pid, port, child
        yield recording
    finally:
        target.kill()


@pytest.mark.guest
def test_each_thread_has_its_stack_and_reason_at_both_ends(hung):
    threads = by_name(hung.report)
    held_by = {name: f"a mutex held by thread {thread['tid']}" for name, thread in threads.items()}
    connected = f"a TCP socket with the peer 127.0.0.1:{hung.port}"
    expected = {
        "left": held_by["right"],
        "right": held_by["left"],
        "bystander": held_by["left"],
        "impatient": held_by["patient"],
        "patient": held_by["impatient"],
        "robust": held_by["hung"],
        "inheriting": held_by["hung"],
        "pool": "a condition variable",
        "semaphore": "a semaphore",
        "sleep": "sleep",
        "join": f"thread {threads['sleep']['tid']} to end (join)",
        "pipe": "a pipe (read)",
        "unix": f"a Unix socket whose other end process {hung.pid} made (recv)",
        "tcp": f"{connected} (recv)",
        "poll": f"{connected} (poll)",
        "accept": f"a TCP socket at 127.0.0.1:{hung.port} (accept)",
        "epoll": "any of its descriptors (epoll)",
        "file": f"the file /proc/{hung.pid}/comm (flock)",
        "child": f"its child {hung.child}",
        "signal": "a signal",
        "fault": "a page fault",
    }
    for end in ENDS:
        stacks = {name: threads[name][end] for name in expected}
        assert {
            name: re.sub(r", descriptor \d+", "", stack["wait_reason"])
            for name, stack in stacks.items()
        } == expected
        for name, stack in stacks.items():
            assert f"in_{name}" in names(stack), stack
            assert names(stack, "kernel")[-1].startswith(("entry_SYSCALL", "asm_exc_page_fault"))
            assert names(stack, "gap") == []
        assert "main" in names(threads["hung"][end])
    assert not hung.was_disturbed


def test_only_a_cycle_of_endless_waits_is_a_deadlock(hung):
    threads = by_name(hung.report)
    left, right = threads["left"]["tid"], threads["right"]["tid"]
    assert hung.report["deadlocks"] == [{"pid": hung.pid, "tids": [left, right]}]
    assert (
        f"DEADLOCK: left {left} waits for right {right}, which waits for left {left}\n"
        "No thread ran during the recording."
    ) in hung.summary
    assert re.search(
        rf"  left {left}: a mutex held by thread {right}\n(    .*\n)*    in_left \(hung\)\n",
        hung.summary,
    )
    verdict = hung.report["verdict"]
    assert verdict["primary"] == "lock_wait"
    assert f"deadlock: left ({left}) and right ({right}) wait for each other" in verdict["headline"]
    full = run("report", hung.folder).stdout
    assert re.search(r"  pool \d+, pool \d+, pool \d+ and 2 more: a condition variable\n", full)


def test_a_wait_from_before_the_recording_weighs_the_whole_window(hung):
    waits, window = hung.report["samples"]["off_cpu"], hung.report["duration_ns"]
    assert total_in(waits, "in_left") == window
    assert total_in(waits, "in_pool") == 5 * window
    assert waits["total_ns"] == window * len(hung.report["threads"])
    assert (waits["short_ns"], waits["unread_ns"], waits["rooted_share"]) == (0, 0, 1)
    assert hung.report["samples"]["on_cpu"]["count"] == 0


def test_the_trace_has_the_stacks_as_text_on_the_threads_rows(hung):
    tid = by_name(hung.report)["sleep"]["tid"]
    first, last = [e for e in hung.events if e["tid"] == tid and e["ph"] != "M"]
    assert (first["name"], first["ts"]) == ("stack at start", 0)
    assert (last["name"], last["ts"] * 1000) == ("stack at end", hung.report["duration_ns"])
    assert (last["ph"], last["cat"], last["args"]["wait_reason"]) == ("i", "sample", "sleep")
    assert "in_sleep (hung)" in last["args"]["stack"].splitlines()
    titles = [e for e in hung.events if e["tid"] == tid and e["name"] == "thread_name"]
    assert [title["args"]["name"] for title in titles] == ["sleep"]


def test_holders_in_a_pid_namespace_get_the_hosts_ids(start, record):
    outer = start("unshare", "--pid", "--mount-proc", "--kill-child", build("hung.c"), "locks")
    pid = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
    let_settle(pid)
    result = record("-p", pid, "-d", "100ms", "--sources", "samples").wait().report
    threads = by_name(result)
    assert result["deadlocks"] == [
        {"pid": pid, "tids": [threads["left"]["tid"], threads["right"]["tid"]]}
    ]
    assert Path(f"/proc/{pid}/task/{threads['left']['tid']}/comm").read_text() == "left\n"


def test_a_stopped_process_and_the_calls_that_it_resumes(start, record):
    target = start(build("hung.c"))
    let_settle(target.pid)
    os.kill(target.pid, signal.SIGSTOP)
    wait_until(lambda: "\tT" in Path(f"/proc/{target.pid}/status").read_text())
    let_settle(target.pid)
    recording = record("-p", target.pid, "--sources", "samples")
    time.sleep(0.1)
    os.kill(target.pid, signal.SIGCONT)
    let_settle(target.pid)
    result = recording.stop().report
    threads = by_name(result)
    assert {each["first_stack"]["wait_reason"] for each in threads.values()} == {
        "stopped by a signal"
    }
    assert "in_sleep" in names(threads["sleep"]["first_stack"])
    assert threads["sleep"]["last_stack"]["wait_reason"] == "sleep"
    assert threads["impatient"]["last_stack"]["wait_reason"] == "a mutex"
    assert result["deadlocks"] == []


def test_a_killed_recording_still_shows_the_deadlock(start, record):
    target = start(build("hung.c"), "locks")
    let_settle(target.pid)
    recording = record("-p", target.pid, "--sources", "samples")
    capture = recording.folder / "capture.ebprof"

    def has_waits():
        result = run("report", capture, "--json", check=False).stdout
        return '"reason": "sleep"' in result

    wait_until(has_waits)
    recording.kill()
    result = report(capture)
    assert result["truncated"] and len(result["deadlocks"]) == 1
    assert by_name(result)["left"]["last_stack"] is None
    assert "Waits and stacks at the start:" in run("report", capture).stdout


def test_a_python_deadlock_shows_each_threads_line(start, record):
    program = PROGRAMS / "hung.py"
    target = start(pythons.DEBIAN, "-IS", program)
    let_settle(target.pid)
    recording = record("-p", target.pid, "-d", "100ms", "--read-only").wait()
    lines = program.read_text().splitlines()
    for end in ENDS:
        stacks = [thread[end] for thread in recording.report["threads"]]
        innermost_own = [
            next(frame for frame in stack["frames"] if frame["file"] == str(program))
            for stack in stacks
        ]
        assert {frame["name"]: lines[frame["line"] - 1].strip() for frame in innermost_own} == {
            "deposit": "ledger.acquire()",
            "audit": "accounts.acquire()",
            "main": "threads[0].join()",
        }
        assert {stack["wait_reason"] for stack in stacks} == {"a Python lock"}
    assert "No thread ran during the recording." in recording.summary
    assert "    deposit (hung.py:12)\n" in recording.summary
    waits = recording.report["samples"]["off_cpu"]["python_functions"]
    assert {each["name"]: each["self_ns"] for each in waits}["audit"] == 100 * MS


def test_a_wait_for_the_gil_is_named(start, record):
    code = """if True:
        import ctypes, os, sys, threading
        sys.setswitchinterval(1000)
        source, sink = os.pipe()
        threading.Thread(target=os.read, args=(source, 1)).start()
        print("ready", flush=True)
        keeping_the_gil = ctypes.PyDLL(None)
        keeping_the_gil.write(sink, b"x", 1)
        keeping_the_gil.pause()
    """
    target = start(pythons.DEBIAN, "-ISc", code)
    let_settle(target.pid)
    result = record("-p", target.pid, "-d", "50ms", "--sources", "samples,python").wait().report
    reasons = [thread["last_stack"]["wait_reason"] for thread in result["threads"]]
    assert reasons == ["a signal", "the GIL"]


def test_a_frozen_process_says_so(start, record, cgroup):
    target = start(build("paced.c"))
    (cgroup / "cgroup.procs").write_text(str(target.pid))
    (cgroup / "cgroup.freeze").write_text("1")
    wait_until(lambda: "frozen 1" in (cgroup / "cgroup.events").read_text())
    let_settle(target.pid)
    result = record("-p", target.pid, "-d", "50ms", "--sources", "samples").wait().report
    target.kill()
    main, other = (thread["last_stack"] for thread in result["threads"])
    assert main["wait_reason"] == other["wait_reason"] == "frozen with its cgroup"
    assert "until_told" in names(other)


def test_all_the_time_asleep_is_accounted_for(start, record):
    target = start(build("paced.c"))
    let_settle(target.pid)
    recording = record("-p", target.pid, "--sources", "samples,sched")
    batch, peer, dozed = map(int, target.ask("pace").split())
    result = recording.stop().report
    waits = result["samples"]["off_cpu"]
    blocked = sum(thread["blocked_ns"] for thread in result["threads"])
    assert waits["total_ns"] == pytest.approx(blocked, rel=0.005)
    # The program's own times include its waits for a CPU.
    runnable = sum(thread["runnable_ns"] + thread["running_ns"] for thread in result["threads"])
    for name, measured in ("wait_for_batch", batch), ("wait_for_peer", peer):
        assert 0 < total_in(waits, name) <= measured
        assert total_in(waits, name) + waits["unread_ns"] + waits["short_ns"] >= measured - runnable
    assert waits["short_ns"] + waits["unread_ns"] + total_in(waits, "doze") >= dozed - runnable
    assert waits["short_ns"] > 0
    assert "Waits and stacks" not in recording.summary


def test_a_long_sleep_has_its_stack_and_its_length(start, record):
    target = start(build("paced.c"))
    recording = record("-p", target.pid, "--sources", "samples,sched")
    measured = int(target.ask("nap").split()[0])
    result = recording.stop().report
    main = next(thread for thread in result["threads"] if thread["tid"] == target.pid)
    weight = total_in(result["samples"]["off_cpu"], "nap")
    # The timer starts a little before the thread leaves its CPU.
    assert measured - main["runnable_ns"] - main["running_ns"] <= weight <= measured
    (wait,) = [e for e in recording.events if e.get("args", {}).get("wait_reason") == "sleep"]
    assert (wait["name"], wait["tid"], wait["args"]["wait_ns"]) == ("long wait", target.pid, weight)
    assert "nap (paced)" in wait["args"]["stack"].splitlines()
    assert weight in [round(span["dur"] * 1000) for span in recording.spans("sched")]


def test_a_command_has_its_waits_and_its_stacks_at_the_end(record):
    recording = record("--sources", "samples", "-d", "1s", "--", "sleep", "2").wait()
    (thread,) = recording.report["threads"]
    assert thread["first_stack"] is None
    assert thread["last_stack"]["wait_reason"] == "sleep"
    assert recording.report["samples"]["off_cpu"]["reasons"][0]["reason"] == "sleep"


def test_every_one_of_many_threads_is_read(start, record):
    target = start(build("paced.c"))
    target.ask("300")
    let_settle(target.pid)
    recording = record("-p", target.pid, "-d", "100ms", "--sources", "samples").wait()
    others = [thread for thread in recording.report["threads"] if thread["tid"] != target.pid]
    assert len(others) == 301
    assert all("until_told" in names(thread[end]) for thread in others for end in ENDS)
    assert " and 298 more: a pipe (read, descriptor 3)\n" in recording.summary


def test_a_thread_that_is_busy_or_gone_says_so(start, record):
    target = start(build("paced.c"))
    let_settle(target.pid)
    recording = record("-p", target.pid, "--sources", "samples")
    target.ask("leave")
    target.ask("spin")
    stat = Path(f"/proc/{target.pid}/stat")
    wait_until(lambda: int(stat.read_text().split()[13]) > 40)
    result = recording.stop().report
    _, leaver, spinner = sorted(result["threads"], key=lambda thread: thread["tid"])
    assert "until_told" in names(leaver["first_stack"])
    assert names(leaver["last_stack"], "gap") == ["[no stack: the thread had ended]"]
    assert spinner["first_stack"] is None
    last = spinner["last_stack"]
    assert last["state"] == "R"
    # It was waiting for a CPU, or it was on one and may have a sample close by.
    assert last["wait_reason"] in ("a CPU", None)
    if last["wait_reason"] or last["is_sample"]:
        assert "spin" in names(last)
    else:
        assert names(last, "gap")[0].startswith("[no stack: the thread ")
    assert result["samples"]["on_cpu"]["functions"][0]["name"] == "spin"
    assert re.search(r"Function on a CPU.*\nspin +paced ", recording.summary)


def test_without_the_source_nothing_passes_for_measured(start, record):
    target = start(build("paced.c"))
    result = record("-p", target.pid, "-d", "50ms", "--sources", "sched").wait().report
    assert result["samples"] is result["deadlocks"] is None
    assert {thread[end] for thread in result["threads"] for end in ENDS} == {None}


def test_a_kept_capture_has_its_deadlock_and_its_waits():
    result = report(ROOT / "tests/data/format-1-hang.ebprof")
    threads, waits = by_name(result), result["samples"]["off_cpu"]
    assert result["deadlocks"] == [{"pid": 31973, "tids": [32002, 32003]}]
    assert (waits["count"], waits["total_ns"]) == (30, 55999903850)
    assert total_in(waits, "nap") == 400050658
    assert threads["tcp"]["first_stack"]["wait_reason"] == (
        "a TCP socket with the peer 127.0.0.1:33751 (recv, descriptor 4)"
    )
    assert names(threads["left"]["last_stack"])[1:3] == ["pthread_mutex_lock", "in_left"]
