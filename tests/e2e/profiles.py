"""Reads folded stacks as flame graph tools do, and pprof profiles with Go's own tool."""

import os
import re
import subprocess
from pathlib import Path

from harness import PATIENCE


def parse_folded(text):
    """Each stack, as a tuple from its root, with its number."""
    stacks = {}
    for line in text.splitlines():
        frames, number = re.fullmatch(r"([^# ].*) (\d+)", line).groups()
        assert not re.search(r"\s[\d.]*$", frames), f"this would be a differential line: {line}"
        assert tuple(frames.split(";")) not in stacks
        stacks[tuple(frames.split(";"))] = int(number)
    return stacks


def read_folded(path):
    return parse_folded(Path(path).read_text())


def pprof(path, *options):
    """What `go tool pprof` prints. It must have no complaint."""
    result = subprocess.run(
        ["go", "tool", "pprof", *options, path],
        env={"PATH": os.environ["PATH"], "HOME": Path(path).parent, "GOPROXY": "off"},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def pprof_top(path, *options):
    """Each function's own and total value: a count, or milliseconds."""
    unit = [] if "-sample_index=samples" in options else ["-unit=ms"]
    listing = pprof(path, "-top", "-nodefraction=0", "-nodecount=1000000", *unit, *options)
    rows = re.findall(r"(?m)^ *([\d.]+)(?:ms)? +\S+% +\S+% +([\d.]+)(?:ms)? +\S+%  (.*)$", listing)
    return {name: (float(own), float(total)) for own, total, name in rows}
