"""Each kind of target: what is followed, what is left alone, and what ends the recording."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import EBPROF, PATIENCE, build, own_ops, read_line, report, run, wait_until

NOBODY = 65534


@pytest.fixture
def program():
    return build("scoped.c")


def work_by_pid(recording):
    pids = [span["pid"] for span in recording.spans(name="work")]
    return {pid: pids.count(pid) for pid in set(pids)}


@pytest.mark.guest
def test_only_the_given_processes_are_touched(start, record, program):
    first, second, bystander = (start(program) for _ in range(3))
    recording = record("--pid", f"{first.pid},{second.pid}")
    for count, target in enumerate((first, second, bystander), 1):
        target.ask(f"work {count}")
    assert bystander.ask("enabled") == "0"
    first.finish()
    second.ask("work 10")
    second.finish()
    assert work_by_pid(recording.wait()) == {first.pid: 1, second.pid: 12}
    assert {thread["pid"] for thread in recording.report["threads"]} == {first.pid, second.pid}


def test_earlier_children_are_pointed_out(start, record, program):
    target = start(program)
    child = target.ask("fork 0 stay")
    assert f"add --pid {child}" in record("--pid", target.pid).stop().stderr


def test_a_cgroup_as_processes_come_and_go(cgroup, start, record, program):
    early, late, outside = (start(program) for _ in range(3))
    (cgroup / "below/cgroup.procs").write_text(str(early.pid))
    recording = record("--cgroup", cgroup)
    (cgroup / "cgroup.procs").write_text(str(late.pid))
    wait_until(lambda: late.ask("enabled") == "1")
    for count, target in enumerate((early, late, outside), 1):
        target.ask(f"work {count}")
    (cgroup.parent / "cgroup.procs").write_text(str(late.pid))
    wait_until(lambda: late.ask("enabled") == "0")
    late.ask("work 100")
    early.finish()
    assert work_by_pid(recording.wait()) == {early.pid: 1, late.pid: 2}


@pytest.mark.guest
def test_a_target_in_a_pid_namespace_has_the_hosts_ids(start, record, program):
    outer = start("unshare", "--pid", "--fork", "--kill-child", program)
    pid = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
    recording = record("--pid", pid)
    outer.ask("idle 5 inner")
    (idle,) = set(map(int, os.listdir(f"/proc/{pid}/task"))) - {pid}
    outer.ask("threads 1")
    assert work_by_pid(recording.stop()) == {pid: 25}
    assert [span["tid"] for span in recording.spans(name="outer")] == [idle]


def test_a_sample_of_an_exiting_thread_makes_no_thread_0(tmp_path, program):
    namespace = ["unshare", "--pid", "--fork", "--mount-proc"]
    command = [EBPROF, "-o", tmp_path / "out", "--format", "none", "--sample-rate", "5000"]
    command += ["--", program, *["threads 2"] * 10]
    subprocess.run(namespace + command, check=True, capture_output=True, timeout=PATIENCE)
    tids = [thread["tid"] for thread in report(tmp_path / "out")["threads"]]
    assert len(tids) > 100 and 0 not in tids


@pytest.mark.guest
def test_ebprof_in_a_pid_namespace(tmp_path, program):
    namespace = ["unshare", "--pid", "--fork", "--mount-proc"]
    command = [EBPROF, "-o", tmp_path / "out", "--", program, "threads 2", "fork 3"]
    subprocess.run(namespace + command, check=True, capture_output=True, timeout=PATIENCE)
    result = report(tmp_path / "out")
    assert {op["name"]: op["count"] for op in own_ops(result)} == {"work": 43, "forking": 1}
    assert len(result["threads"]) == 22


@pytest.mark.guest
def test_a_command_is_recorded_from_its_start(tmp_path, program):
    result = run("-o", tmp_path / "out", "--", program, "work 3")
    assert result.stdout.startswith("3\n")
    assert report(tmp_path / "out")["processes"][0]["command_line"] == f"{program} work 3"
    assert [(op["name"], op["count"]) for op in own_ops(report(tmp_path / "out"))] == [("work", 3)]


def test_what_ebprof_does_to_start_a_command_is_not_the_commands(tmp_path):
    run("-o", tmp_path / "out", "--func", "libc:exec*", "--func", "libc:exit", "--", "true")
    assert [op["name"] for op in own_ops(report(tmp_path / "out"))] == ["exit"]


def test_a_command_runs_as_the_invoking_user_who_gets_the_files(tmp_path):
    environment = {**os.environ, "SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}
    script = "id -u; id -G; ls /proc/$$/fd; grep SigBlk /proc/self/status; ulimit -n; exit 7"
    result = run("-o", tmp_path / "out", "--", "sh", "-c", script, env=environment)
    limit = subprocess.check_output(["sh", "-c", "ulimit -n"], text=True).strip()
    expected = [str(NOBODY), str(NOBODY), "0", "1", "2", "SigBlk:\t" + "0" * 16, limit]
    assert result.stdout.splitlines()[:7] == expected
    assert "exited with status 7" in result.stderr
    for path in [tmp_path / "out", *(tmp_path / "out").rglob("*")]:
        assert (path.stat().st_uid, path.stat().st_mode & 0o077) == (NOBODY, 0), path


def test_a_command_outlives_a_timed_recording(record, program):
    recording = record("-d", "100ms", "--", program, stdin=subprocess.PIPE)
    while "waiting for pid" not in (line := read_line(recording.process.stderr)):
        assert line
    assert not recording.report["truncated"]
    recording.process.stdin.write(b"work 12345\n")
    assert "12345\n" in recording.wait().summary


def read_until(terminal, words):
    while words not in (line := read_line(terminal)):
        assert line


SAVES_ON_CTRL_C = """
from signal import SIG_BLOCK, SIGINT, pthread_sigmask, sigwait
pthread_sigmask(SIG_BLOCK, [SIGINT])
for word in ("started", "saving"):
    print(word, flush=True)
    sigwait([SIGINT])
print("still saving", flush=True)
input()
"""


def test_ctrl_c_lets_a_command_finish_saving(tmp_path):
    master, terminal = os.openpty()
    command = [EBPROF, "-o", tmp_path / "out", "--", sys.executable, "-c", SAVES_ON_CTRL_C]
    ebprof = subprocess.Popen(
        ["setsid", "--ctty", "env", "--default-signal=INT", *command],
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
    )
    os.close(terminal)
    with open(master, "r+b", buffering=0) as screen:
        for words, keys in (
            ("started", b"\x03"),
            ("waiting for pid", b"\x03"),
            ("still saving", b"\n"),
        ):
            read_until(screen, words)
            screen.write(keys)
        assert ebprof.wait(PATIENCE) == 0


def test_a_signal_for_ebprof_alone_leaves_the_command_running(record, program):
    recording = record("--", program, stdin=subprocess.PIPE)
    recording.process.terminate()
    assert recording.process.wait(PATIENCE) == 0
    recording.process.stdin.write(b"work 12345\n")
    assert "12345\n" in recording.wait().summary and "still running" in recording.stderr


def test_children_that_outlive_the_target_are_pointed_out(start, record):
    target = start("sh", "-c", "echo ready; read x; sleep 100 & echo $!")
    recording = record("--pid", target.pid)
    assert f"use --pid {target.ask('go')}" in recording.wait().stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_finishes_the_capture(start, record, program, number):
    target = start(program)
    recording = record("--pid", target.pid, "--duration", "10m")
    target.ask("work 4")
    recording.process.send_signal(number)
    assert recording.wait().count("work") == 4 and not recording.report["truncated"]
    assert target.ask("work 1") == "1"


def test_a_deleted_program_is_still_recorded(tmp_path, start, record, program):
    copy = tmp_path / "short lived"
    copy.write_bytes(program.read_bytes())
    copy.chmod(0o755)
    target = start(copy)
    copy.unlink()
    recording = record("--pid", target.pid)
    target.ask("work 5000")
    assert recording.stop().count("work") == 5000


@pytest.mark.guest
@pytest.mark.parametrize("when", ["before", "during"])
def test_a_process_whose_main_thread_has_exited(start, record, program, when):
    target = start(program)
    recording = record("--pid", target.pid) if when == "during" else None
    target.ask("leave-main")
    wait_until(lambda: ") Z" in Path(f"/proc/{target.pid}/stat").read_text())
    recording = recording or record("--pid", target.pid)
    # Single uprobes end with the main thread, and take a moment to be placed again.
    target.ask("work 10000")
    wait_until(lambda: target.ask("enabled") == "1")
    target.ask("names 20")
    target.finish()
    assert recording.wait().count("a00") == recording.count("i49") == 20
    assert recording.count("work") == 10000 or recording.source("scopes")["status"] == "partial"
