"""Starts python_job.py, and reads its stacks from a recording and from py-spy."""

import collections
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from harness import PATIENCE, PROGRAMS, build, run
from profiles import pprof

JOB = PROGRAMS / "python_job.py"
PY_SPY = Path(sys.executable).with_name("py-spy")


class Frame(NamedTuple):
    name: str
    file: str
    line: int
    first_line: int = 0

    @property
    def is_python(self):
        return self.file.endswith(".py") or self.file.startswith("<")

    @property
    def place(self):
        """As py-spy gives it."""
        return self.name, self.file, self.line


def job_command(*interpreter):
    return [*interpreter, JOB, build("python_callback.c", "-shared", "-fPIC")]


def line_of(text):
    return JOB.read_text().splitlines().index(text) + 1


def on_cpu_stacks(recording):
    """How many samples each stack has. A stack is a tuple of Frames, from its root."""
    path = recording.folder / "stacks.pprof"
    run("export", recording.folder, "--format", "pprof", "-o", path)
    samples, _, locations = pprof(path, "-raw").partition("\nLocations\n")
    frames = {
        number: Frame(name, file, int(line), int(first))
        for number, name, file, line, first in re.findall(
            r"(?m)^ *(\d+): 0x\w+ (?:M=\d+ )?(.*) (\S*):(\d+) s=(\d+)", locations
        )
    }
    stacks = collections.Counter()
    for count, numbers in re.findall(r"(?m)^ +(\d+) [\d ]+: ([\d ]+)$", samples):
        stacks[tuple(frames[number] for number in reversed(numbers.split()))] += int(count)
    return +stacks


def names(stack):
    return [frame.name for frame in stack]


def python_part(stack):
    return [frame for frame in stack if frame.is_python]


def places(stack):
    return tuple(frame.place for frame in python_part(stack))


def having(stacks, name):
    found = {stack: count for stack, count in stacks.items() if name in names(stack)}
    assert found, f"no sample is in {name}"
    return found


def py_spy(*arguments):
    command = [PY_SPY, *map(str, arguments), "--full-filenames"]
    return subprocess.run(command, capture_output=True, check=True, timeout=PATIENCE).stdout


def py_spy_dump(pid):
    """Each thread's places, from its root. On 3.10 it does not know every thread's id."""
    return [
        tuple((frame["name"], frame["filename"], frame["line"]) for frame in thread["frames"][::-1])
        for thread in json.loads(py_spy("dump", "--json", "--pid", pid))
    ]


def py_spy_samples(pid, function, path):
    """How many samples each stack of places has, from enough that are in the function."""
    stacks = collections.Counter()
    while stacks.total() < 250:
        py_spy("record", "--pid", pid, "-d", 1, "-r", 500, "-f", "raw", "-o", path)
        for line in path.read_text().splitlines():
            found = re.findall(r"([^;]+?) \(([^;]+):(\d+)\)", line)
            if any(name == function for name, _, _ in found):
                stack = tuple((name, file, int(number)) for name, file, number in found)
                stacks[stack] += int(line.split()[-1])
    return stacks
