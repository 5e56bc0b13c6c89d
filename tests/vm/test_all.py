"""`--all` records every process on the machine, so it is tested only inside a guest."""

import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
import serving
from counting import COUNTED, total
from harness import Recording, Target, build, wait_until
from terminal import Frames

pytestmark = pytest.mark.guest
serve = serving.serve

# Compiled when the host collects this file, since a guest cannot write to the build folder.
PROGRAM = build("logged_scopes.c")
THREADS = 3
STEPS = 5
KTHREADD = 2


def has_probes(target):
    """In the program and in libc. A probe gives the process its own copy of a page of code."""
    maps = Path(f"/proc/{target.pid}/smaps").read_text()
    code = re.findall(r" r-xp .*/(.+)\n(?:.*\n)*?Anonymous: +(\d+)", maps)
    return {name for name, size in code if int(size)} >= {PROGRAM.name, "libc.so.6"}


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """A recording of the machine, with a program that ran before it and one that started in it."""
    running = [earlier := Target(PROGRAM)]
    try:
        folder = tmp_path_factory.mktemp("all") / "out"
        running.append(recording := Recording(folder, "--all", "--func", "libc.so.6:usleep"))
        # Once a further process has some of its probes, `later` has them all.
        for _ in range(2):
            running.append(Target(PROGRAM))
            wait_until(lambda: has_probes(running[-1]))
        later = running[-2]
        earlier.ask(f"run {STEPS}")
        later.ask(f"run {STEPS}")
        yield recording.stop(), earlier, later
    finally:
        for process in running:
            process.kill()


def test_processes_from_before_and_after_the_start_are_scheduled(machine):
    recording, earlier, later = machine
    for target in earlier, later:
        threads = [thread for thread in recording.report["threads"] if thread["pid"] == target.pid]
        ran = Counter(thread["name"] for thread in threads if thread["running_ns"])
        assert ran == {"logged_scopes": 1, "trainer": 1, "worker": 2}


def test_ebprof_and_kernel_threads_are_left_out(machine):
    recording, _, _ = machine
    kernel = Path(f"/proc/{KTHREADD}/task/{KTHREADD}/children").read_text().split()
    recorded = {thread["pid"] for thread in recording.report["threads"]}
    assert kernel and recorded
    assert not recorded & {recording.process.pid, KTHREADD, *map(int, kernel)}


def test_their_scopes_are_all_there(machine):
    recording, earlier, later = machine
    steps = Counter(span["pid"] for span in recording.spans(cat="step"))
    assert steps == {earlier.pid: STEPS, later.pid: STEPS}
    assert recording.source("scopes")["lost"] == 0


def test_a_function_is_timed_in_each_process(machine):
    recording, earlier, later = machine
    calls = Counter(span["pid"] for span in recording.spans(cat="func", name="usleep"))
    assert calls == {earlier.pid: THREADS * STEPS, later.pid: THREADS * STEPS}


def test_counters_are_of_every_process(machine, tmp_path):
    running = [earlier := Target(COUNTED)]
    try:
        arguments = "--all", "--sources", "counters", "--events", "faults"
        running.append(recording := Recording(tmp_path / "out", *arguments))
        earlier.ask("hold 20000")
        subprocess.run([COUNTED, "hold 10000"], check=True)
        recording.stop()
    finally:
        for process in running:
            process.kill()
    # The test's own process has a few faults too.
    for name in "faults", "minor-faults":
        assert 30000 <= total(recording, name) <= 32000


def test_top_leaves_its_view_out(tmp_path):
    top = Frames(tmp_path / "out", "--all", "--sources", "sched", "--format", "none")
    top.wait_for("ebprof top", times=2)
    names = {thread["name"] for thread in top.stop()["threads"]}
    assert names and "ebprof" not in names


def test_a_caller_of_serve_picks_one_that_came_later(serve, start):
    server = serve("--all", "--sources", "scopes")
    chosen, other = start(PROGRAM), start(PROGRAM)
    call = server.begin_profile(serving.FOR_EVER, keys={"ebprof_pid": chosen.pid}, session_id="s")
    assert f"pid {chosen.pid} " in server.wait_for("recording ")
    chosen.ask(f"run {STEPS}")
    other.ask(f"run {STEPS}")
    server.terminate("s")
    steps = [event for event in serving.trace_of(call.result()).events if event.cat == "step"]
    assert len(steps) == STEPS
