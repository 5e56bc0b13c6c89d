"""Runs the flight recorder beside a busy job with churn, and watches its memory, disk and CPU."""

import re
import signal
import time
from pathlib import Path
from statistics import median

import measure
from flights import Flight
from harness import Target, build

SCOPES_EACH_MS = 200
SLOW_MS = 1500
MOST_SAVES = 3
ROUNDS = 20


def family(pid):
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(member for child in children.split() for member in family(int(child)))]


def memory(pid):
    """Bytes of all its processes, with the files in memory, but not the rings or mapped files."""
    total = 0
    for member in family(pid):
        status = Path(f"/proc/{member}/status").read_text()
        total += sum(int(size) << 10 for size in re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status))
        for link in Path(f"/proc/{member}/fd").iterdir():
            try:
                if "memfd:ebprof-window" in str(link.readlink()):
                    total += link.stat().st_size
            except FileNotFoundError:
                pass
    return total


def disk(folder):
    total = 0
    for path in folder.rglob("*"):
        try:
            total += path.stat().st_size
        except FileNotFoundError:
            pass
    return total


def busy_job():
    job = Target(build("flight_job.c"))
    job.ask(f"busy {SCOPES_EACH_MS}")
    job.ask("churn")
    return job


def watch(flight, seconds, window):
    """Asks for a save in each round. Returns the memory and the disk before each."""
    readings, began = [], time.monotonic()
    rounds = max(2, min(ROUNDS, int(seconds / window / 2)))
    for turn in range(1, rounds + 1):
        time.sleep(max(0, began + seconds * turn / rounds - time.monotonic()))
        readings.append((memory(flight.process.pid), disk(flight.folder)))
        if turn < rounds and seconds > window:
            flight.ask()
    return readings


def soak(seconds, window):
    job = busy_job()
    options = ("--flight-recorder", window, "--max-saves", MOST_SAVES, "--format", "perfetto")
    trigger = f"train>{SLOW_MS - 500 if seconds > window else 200}ms"
    slow_ms = SLOW_MS if seconds > window else 250
    try:
        with measure.scratch() as folder:
            flight = Flight(Path(folder, "out"), "--pid", job.pid, *options, "--trigger", trigger)
            try:
                readings = watch(flight, seconds, window)
                job.ask(f"slow {slow_ms}")
                if seconds <= window:
                    flight.process.send_signal(signal.SIGINT)
                caught = flight.next_save().report
                flight.stop()
            finally:
                flight.kill()
    finally:
        job.kill()
    # By the second quarter the window is full, and so is the folder, unless the run is short.
    # One reading may catch a save or an export, which the median passes over.
    quarter = max(1, len(readings) // 4)
    early, late = readings[-3 * quarter :][:quarter], readings[-quarter:]
    return {
        "has_settled": len(readings) == ROUNDS,
        "memory": [median(reading[0] for reading in part) for part in (early, late)],
        "disk": [median(reading[1] for reading in part) for part in (early, late)],
        "planted_ns": slow_ms * 1e6,
        "caught_ns": caught["steps"]["max_ns"] if caught["flight_recorder"]["trigger"] else 0,
        "events_a_second": caught["events"] / caught["duration_ns"] * 1e9,
        "lost": caught["lost"],
    }


def cpu_shares(seconds):
    """Of a core: an ordinary recording, the flight recorder, and that with two triggers."""
    never = ("--trigger", "train>1h", "--trigger", "*never seen*>1ms")
    job, shares = busy_job(), []
    try:
        for options in ((), ("--flight-recorder", "10s"), never):
            with measure.attached(job, *options) as recording:
                before = measure.cpu_seconds(recording.process.pid)
                time.sleep(seconds)
                shares.append((measure.cpu_seconds(recording.process.pid) - before) / seconds)
    finally:
        job.kill()
    return shares
