"""`ebprof top`: its windows, its screen, and what it does when the terminal misbehaves."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest
from harness import EBPROF, PATIENCE, Target, build, report, run, wait_until
from terminal import Frames, Terminal

LATER = "later \033[31m漢"


@pytest.fixture
def job():
    target = Target(build("watched.c"))
    yield target
    target.kill()


@pytest.fixture
def terminal(tmp_path):
    made = Terminal(tmp_path)
    yield made
    made.close()


def count(result, name):
    return sum(op["count"] for op in result["ops"] if op["name"] == name)


def total(result, name):
    return next(counter["total"] for counter in result["counters"] if counter["name"] == name)


def recorder_of(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children")
    wait_until(children.read_text)
    return int(children.read_text())


def is_probed(pid):
    """Whether ebprof's process still holds a probe."""
    try:
        return any("bpf_link" in os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir())
    except FileNotFoundError:
        return os.path.exists(f"/proc/{pid}/fd") and is_probed(pid)


SPINNERS = """
import sys, threading
def spin():
    while True: pass
for _ in range(3): threading.Thread(target=spin, daemon=True).start()
print('ready', flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    """The last second of three jobs, each watched for longer than that."""
    folder = tmp_path_factory.mktemp("top")
    with contextlib.ExitStack() as stack:

        def watch(name, command, *options):
            target = Target(*command)
            stack.callback(target.kill)
            return target, Frames(folder / name, "--pid", target.pid, "-w", "1s", *options)

        _, churn = watch("churn", [build("watched.c"), "churn"], "--format", "none")
        _, gil = watch("gil", [sys.executable, "-c", SPINNERS], "--format", "none")
        job, phases = watch("phases", [build("watched.c")], "--func", "*_work")
        job.ask("send 50000000")
        phases.wait_for("earlier_work")
        job.ask("later")
        job.ask("trickle")
        phases.wait_for("ebprof top", times=3)
        return {top.folder.name: (top, top.stop()) for top in (phases, churn, gil)}


def test_a_window_has_its_own_amounts_and_every_name(windows):
    top, result = windows["phases"]
    steps = count(result, "step")
    assert result["duration_ns"] < 2e9 and result["lost"] == 0
    assert {source["status"] for source in result["sources"]} == {"ok"}
    assert count(result, "earlier") == count(result, "earlier_work") == 0
    assert steps and count(result, LATER) == pytest.approx(steps, abs=1)
    assert count(result, "later_work") == pytest.approx(steps, abs=1)

    sent = pytest.approx(10000 * steps, rel=0.25, abs=30000)
    assert sum(flow["sent_bytes"] for flow in result["network"]["flows"]) == sent
    assert result["network"]["protocols"][0]["sent_bytes"] == sent
    assert total(result, "TCP sent") == sent
    assert total(result, "major-faults") == 0
    running = sum(thread["running_ns"] for thread in result["threads"])
    assert total(result, "cpu-time") == pytest.approx(running, rel=0.3)

    # It fell asleep before top began, and its stack was read only then.
    idle = next(thread for thread in result["threads"] if thread["name"].startswith("idle"))
    assert idle["blocked_ns"] == result["duration_ns"]
    assert "drain" in str(idle["last_stack"])
    stacks = run("export", top.folder, "--format", "folded", "-o", "-").stdout
    assert "not yet named" not in stacks and "earlier_work" not in stacks
    assert (top.folder / "trace.json").exists()
    assert b" KiB/s" in top.stdout and b" 0 B/s" in top.stdout
    assert b"\033" not in top.stdout and rb"later \x1b[31m" in top.stdout


def test_what_has_ended_leaves_the_window(windows):
    _, result = windows["churn"]
    visits = count(result, "visit")
    pid = next(thread["pid"] for thread in result["threads"] if thread["name"] == "stepper")
    threads = [thread for thread in result["threads"] if thread["pid"] == pid]
    assert visits and len(threads) == pytest.approx(visits + 5, abs=3)
    assert all(thread["name"] for thread in threads)
    assert result["network"]["protocols"][0]["flows"] == pytest.approx(2 * visits, rel=0.3, abs=20)


def test_waits_for_the_gil_are_the_windows_own(windows):
    _, result = windows["gil"]
    waits = sum(thread["gil_wait_ns"] for thread in result["threads"])
    assert result["duration_ns"] < waits <= 3 * result["duration_ns"]


def test_a_window_with_no_whole_step_says_so_and_stays_with_their_thread(job, tmp_path):
    options = ["--sources", "scopes,sched", "--format", "none"]
    job.ask("churn")
    job.ask("crawl")
    top = Frames(tmp_path / "out", "--pid", job.pid, "-w", "1s", *options)
    top.wait_for("no whole step, so raise --window")
    job.ask("hang")
    top.wait_for("no new step for")
    verdict = top.stop()["verdict"]
    assert "of the time of stepper" in verdict["headline"]
    assert "last stacks" in verdict["recommendations"][0]
    assert "no whole one is in this window" in str(verdict["evidence"])


def test_plain_frames_refuse_a_folder_before_they_begin(tmp_path):
    (tmp_path / "capture.ebprof").write_text("earlier")
    for folder, words in (tmp_path, "already holds"), (tmp_path / "capture.ebprof/x", "directory"):
        result = run("top", "-o", folder, "--", "touch", tmp_path / "ran", check=False)
        assert result.returncode == 1 and words in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_flood_shortens_the_window(job, tmp_path):
    job.ask("flood")
    options = ["--sources", "scopes,sched", "--max-size", "4M", "--format", "none"]
    top = Frames(tmp_path / "out", "--pid", job.pid, "--window", "1m", *options)
    top.wait_for("shortened")
    job.kill()
    top.process.communicate(timeout=PATIENCE)
    result = report(top.folder)
    assert count(result, "flood") and not result["truncated"]
    assert (top.folder / "capture.ebprof").stat().st_size < 5 << 20


def test_the_screen_and_its_keys(job, terminal, tmp_path):
    job.ask("later")
    terminal.top("--pid", job.pid, "-o", "kept", "--format", "none")
    terminal.wait_for(
        r"later \x1b[31m漢", r"idle\x1b]0;x\x07", "127.0.0.1:", "GPUs", "of each step"
    )

    terminal.type("4", "<", "<", "<")
    screen = terminal.wait_for("[4 Threads]", "Thread ^")
    assert screen.index("\nidle\\") < screen.index("\nreceiver") < screen.index("\nstepper")
    terminal.type("r")
    screen = terminal.wait_for("Thread v")
    assert screen.index("\nstepper") < screen.index("\nidle\\")
    terminal.type("?")
    terminal.wait_for("Reverse the order")

    terminal.type("4", "p")
    events = terminal.wait_for("[paused]").split(" events")[0].split()[-1]
    terminal.resize(1, 1)
    terminal.resize(40, 5)
    terminal.type("End")
    assert "stepper" not in terminal.wait_for("idle\\x1b")
    terminal.resize(120, 30)

    terminal.type("C-z")
    terminal.wait_for("Stopped")
    terminal.type("fg", "Enter")
    terminal.wait_for("[paused]", "[4 Threads]")
    for name in "kept", "kept-2":
        terminal.type("s")
        terminal.wait_for(f"saved to {name} ")
        assert f"{report(tmp_path / name)['events']:,}" == events

    terminal.type("p")
    job.kill()
    terminal.wait_for("[ended]", "The target has ended")
    terminal.type("q")
    terminal.wait_for("saved to kept\nsaved to kept-2")
    terminal.assert_restored()


def test_a_commands_output_waits_for_the_screen(terminal, tmp_path):
    script = r"printf 'caf\303\251 \033[1m%s\n' out; echo e''rr >&2; cat; exit 7"
    terminal.top("--sources", "sched", "--", "sh", "-c", script, before="LC_ALL=C")
    assert "caf? out" not in terminal.wait_for("[ended]")
    terminal.type("8")
    terminal.wait_for("caf? out", "err")
    terminal.type("q")
    terminal.wait_for("café out\nerr", "exited with status 7")
    terminal.assert_restored()
    assert not list(tmp_path.glob("ebprof-*"))


def test_output_goes_on_after_a_command_empties_its_file(terminal, tmp_path):
    os.mkfifo(tmp_path / "go")
    script = "echo a long first li''ne; cat go; echo la''st >/dev/stderr"
    terminal.top("--sources", "sched", "-d", "100ms", "--", "sh", "-c", script)
    terminal.wait_for("first line", "waiting for pid")
    (tmp_path / "go").write_text("")
    terminal.wait_for("\nlast")


def test_an_unknown_terminal_gets_plain_frames(job, terminal):
    terminal.top("--pid", job.pid, "--sources", "sched", "-d", "100ms", before="TERM=nonesuch")
    terminal.wait_for("plain frames, since TERM", "stepper")


@pytest.mark.parametrize("trouble", ["stopped", "killed", "Ctrl-S", "hung up"])
def test_the_target_is_released_whatever_becomes_of_the_view(job, trouble):
    near, far = pty.openpty()
    modes = termios.tcgetattr(far)
    duration = ["-d", "2s"] if trouble == "stopped" else []
    top = subprocess.Popen(
        ["setsid", "--ctty", EBPROF, "top", f"--pid={job.pid}", "--sources=scopes", *duration],
        stdin=far,
        stdout=far,
        stderr=far,
        env=os.environ | {"TERM": "xterm"},
    )
    try:
        with open(near, "r+b", buffering=0) as keys:
            recorder = recorder_of(top.pid)
            wait_until(lambda: termios.tcgetattr(far) != modes)
            assert is_probed(recorder) or duration
            if trouble == "Ctrl-S":
                keys.write(b"\x13\x0c")
                wait_until(lambda: Path(f"/proc/{top.pid}/syscall").read_text().startswith("1 "))
                top.terminate()
            elif trouble == "hung up":
                keys.close()
            else:
                top.send_signal(signal.SIGSTOP if duration else signal.SIGKILL)
            wait_until(lambda: not is_probed(recorder))
            top.send_signal(signal.SIGCONT)
            assert top.wait(PATIENCE) == (-signal.SIGKILL if trouble == "killed" else 0)
            assert trouble in ("killed", "hung up") or termios.tcgetattr(far) == modes
    finally:
        top.kill()
        os.close(far)
    assert job.ask("later") == "done"


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 2, "there is no target"),
        (["--window", "10ms", "--", "true"], 2, "1s or more"),
        (["--max-size", "64K", "--", "true"], 2, "at least 1M"),
        (["-o", "-", "--", "true"], 2, "only to a folder"),
        (["--sources", "sched", "--", "/no/such/program"], 1, "does not exist"),
    ],
)
def test_refusals(arguments, status, words):
    result = run("top", *arguments, check=False)
    assert (result.returncode, result.stdout) == (status, "") and words in result.stderr
