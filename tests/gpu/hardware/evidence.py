"""What is printed and kept so that a failure can be understood without a second run."""

import os
import re
import reprlib
import shutil
import subprocess
import traceback
import zipfile
from pathlib import Path

from harness import EBPROF
from machine import attempt, lines_of

MAX_FILE = 15 << 20
LIBRARIES = ("libcuda", "libcupti", "libnvperf", "libnccl", "libc.so", "libc-", "memfd:ebprof")

brief = reprlib.Repr()
brief.maxlist, brief.maxdict, brief.maxset, brief.maxtuple = 6, 16, 12, 8
brief.maxstring = brief.maxother = 300


def failure(error):
    """The traceback within the checks, with their local variables."""
    for frame, line in traceback.walk_tb(error.__traceback__.tb_next):
        name = Path(frame.f_code.co_filename).name
        source = traceback.FrameSummary(frame.f_code.co_filename, line, "").line
        yield f"{name}:{line}: {source}"
        for variable, value in frame.f_locals.items() if name.startswith("test_") else ():
            if isinstance(value, (int, float, str, list, dict, set, tuple)):
                yield f"    {variable} = {brief.repr(value)[:900]}"
    yield f"{type(error).__name__}: {str(error)[:1500]}"


def about_process(process):
    if process.poll() is not None:
        yield f"    ended with status {process.returncode}"
        return
    folder = Path(f"/proc/{process.pid}")
    paths = {line.split(None, 5)[-1] for line in lines_of(folder / "maps", "")}
    yield f"    maps {sorted(path for path in paths if any(name in path for name in LIBRARIES))}"
    for task in sorted(folder.glob("task/*"))[:24]:
        state = lines_of(task / "status", "Name", "State", "TracerPid")
        call = "".join(lines_of(task / "syscall", "")).split()[:2]
        words = [line.split("\t")[-1] for line in state + lines_of(task / "wchan", "")]
        yield f"    thread {task.name}: {' '.join(words + call)}"


def about_targets(rig):
    for index, target in enumerate(rig.targets):
        if hasattr(target, "process"):
            yield f"target {target.pid}: {' '.join(target.process.args)}"
            yield from about_process(target.process)
            said = (rig.folder / f"target{index}.stderr").read_text(errors="replace")
            yield from (f"    said: {line[:300]}" for line in said.splitlines()[-60:])


def stacks(rig, seconds):
    """Of the last target that is still there, if the host has a debugger."""
    debugger = shutil.which("gdb") or shutil.which("cuda-gdb")
    alive = [t.pid for t in rig.targets if hasattr(t, "process") and t.process.poll() is None]
    if not debugger or not alive:
        return
    command = ["timeout", "-sKILL", str(seconds), debugger, "-nx", "-batch", "-p", str(alive[-1])]
    command += ["-iex", "set debuginfod enabled off", "-ex", "thread apply all backtrace 30"]
    said = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    lines = (said.stdout + said.stderr).decode(errors="replace").splitlines()
    yield f"the stacks of target {alive[-1]}:"
    frames = [line for line in lines if line.startswith(("Thread ", "#"))]
    yield from (f"    {line[:200]}" for line in frames[:400] or lines[-5:])


def remarks(rig):
    """A check that passes may still have drawn a warning that is wrong."""
    for recording in rig.recordings[-3:]:
        said = re.findall(r"^.*\b(?:warning|CUPTI)\b.*", recording.stderr, re.MULTILINE)
        yield from (f"ebprof said: {line}" for line in said)


def about_recordings(rig):
    for recording in [each for each in rig.recordings if hasattr(each, "process")][-3:]:
        process, said = recording.process, recording.stderr
        yield f"ebprof {' '.join(map(str, process.args[3:]))}"
        yield from about_process(process)
        if not process.stderr.closed:
            os.set_blocking(process.stderr.fileno(), False)
            said += (process.stderr.read() or b"").decode(errors="replace")
        yield from (f"    said: {line}" for line in said.splitlines()[-12:])
        report = attempt(EBPROF, "report", recording.folder / "capture.ebprof")[1]
        yield from (f"    | {line[:160]}" for line in report.splitlines()[:40] if line)


def keep_captures(rig, name, archive):
    """Adds a check's last captures to a zip file, while it has room."""
    for recording in rig.recordings[-3:]:
        capture = recording.folder / "capture.ebprof"
        used = archive.stat().st_size if archive.exists() else 0
        if not capture.exists():
            continue
        # No one capture takes more than half of what is left.
        if capture.stat().st_size > (MAX_FILE - used) // 2:
            rig.fact(f"{recording.folder.name} is too large to keep")
            continue
        with zipfile.ZipFile(archive, "a", zipfile.ZIP_DEFLATED) as kept:
            kept.write(capture, f"{name}-{recording.folder.name}.ebprof")
