"""Python frames in Debian's interpreter. tests/frameworks has every other release."""

import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import pythons
from harness import report, run, wait_until
from python_checks import PythonChecks, check_callback, embedding, record_refusal
from python_stacks import having, job_command, on_cpu_stacks

HEADERS = "/usr/include/python3.11"
LIBRARY = "/usr/lib/x86_64-linux-gnu/libpython3.11.so"


class TestDebian(PythonChecks):
    @pytest.fixture(scope="class")
    @classmethod
    def python(cls):
        return SimpleNamespace(version="3.11", program=pythons.DEBIAN, headers=HEADERS)


def test_a_fork_in_a_pid_namespace_and_an_exec_into_libpython(start, record):
    target = start("unshare", "--pid", "--fork", "--mount-proc", *job_command(pythons.DEBIAN))
    pid = int(Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text())
    successor = " ".join(map(str, job_command(embedding(HEADERS, LIBRARY))))
    recording = record("--pid", pid, "--sample-rate", 299)
    target.ask("fork 0.5")
    target.ask("hold 1")
    assert target.ask(f"replace {successor}") == "ready"
    target.ask("callback 0.5")
    stacks = on_cpu_stacks(recording.stop())
    check_callback(having(stacks, "fork"))
    check_callback(having(stacks, "Thread.run"))
    assert len(recording.report["python"]["processes"]) == 2
    assert max(recording.spans("python"), key=lambda span: span["dur"])["args"]["holder_tid"] == pid


@pytest.mark.guest
def test_a_python_that_starts_during_the_recording(start, record):
    shell = start("sh", "-c", 'echo ready; read line; "$@"; :', "sh", *job_command(pythons.DEBIAN))
    recording = record("--pid", shell.pid)
    assert shell.ask("") == "ready"
    capture = recording.folder / "capture.ebprof"
    wait_until(lambda: shell.ask("callback 0.1") and b"middle" in capture.read_bytes())
    folded = run("export", recording.stop().folder, "--format", "folded", "-o", "-").stdout
    assert re.search(r";outer [^;]*;.*;c_calls_back;.*;middle [^;]*;inner ", folded)


CROWD = """
import threading
def odd(): held.acquire()
def even(): held.acquire()
held = threading.Lock()
held.acquire()
threading.stack_size(1 << 16)
threads = [threading.Thread(target=(even, odd)[n % 2], daemon=True) for n in range(2000)]
for thread in threads: thread.start()
print("ready", flush=True)
input()
print(*(thread.native_id for thread in threads), flush=True)
input()
"""


def test_each_of_thousands_of_threads_has_its_own_frames(start, record):
    target = start(pythons.DEBIAN, "-c", CROWD)
    tids = [int(tid) for tid in target.ask("").split()]
    recording = record("--pid", target.pid, "--format", "none").stop()
    stacks = {thread["tid"]: thread["last_stack"] for thread in recording.report["threads"]}
    assert all(stacks.values()), recording.source("samples")
    for n, tid in enumerate(tids):
        frames = [frame for frame in stacks[tid]["frames"] if frame["kind"] == "python"]
        assert frames[0]["name"] == ("even", "odd")[n % 2]


def changed_debian(folder, offset, old, new):
    copy = shutil.copy(pythons.DEBIAN, folder / "python3")
    with open(copy, "r+b") as program:
        program.seek(offset)
        assert program.read(len(old)) == old
        program.seek(offset)
        program.write(new)
    return copy


def posing_as(minor, folder):
    """It has another number in Py_Version, which it does not use itself."""
    symbols = subprocess.check_output(["nm", "-D", pythons.DEBIAN], text=True).split()
    offset = int(symbols[symbols.index("Py_Version") - 2], 16) - 0x400000
    return changed_debian(folder, offset + 2, bytes([11, 3]), bytes([minor, 3]))


def posing_as_debug(folder):
    """An export that nothing imports has the name of one that only debug builds have."""
    old, new = b"\0PyFrame_LocalsToFast\0", b"\0_Py_NegativeRefcount\0"
    return changed_debian(folder, pythons.DEBIAN.read_bytes().index(old), old, new)


@pytest.mark.parametrize(
    "interpreter, reason",
    [
        (lambda folder: posing_as(99, folder), "only 3.10 to 3.14 can be read"),
        (lambda folder: posing_as(12, folder), "code objects are not laid out as in that release"),
        (posing_as_debug, "debug builds cannot be read"),
    ],
    ids=["unknown", "other layout", "debug"],
)
def test_what_cannot_be_read_is_unavailable(interpreter, reason, start, record, tmp_path):
    record_refusal(interpreter(tmp_path), reason, start, record)


def test_other_programs_do_not_hear_of_python(tmp_path):
    run("-o", tmp_path / "out", "--", "true")
    assert "python" not in [source["name"] for source in report(tmp_path / "out")["sources"]]


def test_a_dry_run_says_that_nothing_is_changed(start):
    target = start(*job_command(pythons.DEBIAN))
    for way in [("--pid", target.pid), ("--", pythons.DEBIAN)]:
        assert run("--dry-run", *way).stdout.count("is read, and not changed") == 1
