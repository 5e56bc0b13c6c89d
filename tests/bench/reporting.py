"""What `ebprof report` takes, beside reading and decoding the same capture."""

import contextlib
import os
import subprocess
import time

from harness import EBPROF
from measure import PROGRAM, attached

# The events that one turn of each loop surely gives. Context switches add more.
EVENTS_A_TURN = {"scopes": 1, "steps": 13}


@contextlib.contextmanager
def capture(program, loop, events):
    """Gives the output folder, and how many events it has."""
    with attached(program, "--format", "none") as recording:
        program.time(loop, -(-events // EVENTS_A_TURN[loop]))
        report = recording.stop().report
        assert report["events"] >= events, f"only {report['events']} events were recorded"
        yield recording.folder, report["events"]


def run(*command):
    """Its seconds, and its peak memory in bytes."""
    began = time.monotonic()
    # A child of Python would start with Python's high-water mark.
    result = subprocess.run(
        ["/usr/bin/time", "-f", "%M", *map(os.fspath, command)], capture_output=True, check=True
    )
    return time.monotonic() - began, 1024 * int(result.stderr.split()[-1])


def time_both(folder):
    """The seconds of `report`, those of decoding alone, and the peak memory of `report`."""
    seconds, memory = run(EBPROF, "report", folder)
    return seconds, run(PROGRAM.with_name("decode"), folder)[0], memory
