"""What the tests of counters share: perf as a witness, and the kernel's own figures."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from harness import PATIENCE, build, read_line

# Compiled when the host collects the tests, since a guest cannot write to the build folder.
COUNTED = build("counted.c", "-Wl,-z,now")
PAGES_A_ROUND = 50
# That `work N` gives N rounds each: three old threads, new threads, and two children.
WORKERS = 6


def series(recording, name):
    (counter,) = recording.counters(name)
    return counter


def total(recording, name):
    return series(recording, name)["total"]


def parse_perf(text):
    rows = [line.split(",") for line in text.splitlines() if line[:1].isdigit()]
    return {row[2]: float(row[0]) * (1e6 if row[1] == "msec" else 1) for row in rows}


@contextlib.contextmanager
def perf_stat(events, *pids):
    """Gives a dictionary that has the counts once the block has ended."""
    orders, acknowledgements, counts = os.pipe(), os.pipe(), {}
    control = f"fd:{orders[0]},{acknowledgements[1]}"
    command = ["perf", "stat", "-x,", "-D", "-1", "--control", control, "-e", events]
    with (
        subprocess.Popen(
            [*command, "-p", ",".join(map(str, pids))],
            pass_fds=(orders[0], acknowledgements[1]),
            stderr=subprocess.PIPE,
            text=True,
        ) as perf,
        open(acknowledgements[0], "rb", buffering=0) as answers,
    ):
        try:
            os.write(orders[1], b"enable\n")
            assert read_line(answers) == "ack\n"
            yield counts
        finally:
            perf.send_signal(signal.SIGINT)
            counts.update(parse_perf(perf.communicate(timeout=PATIENCE)[1]))
            for end in (*orders, acknowledgements[1]):
                os.close(end)


def stolen_ns():
    """What a hypervisor has taken from all CPUs. task-clock includes it, and CPU time does not."""
    return int(Path("/proc/stat").read_text().split()[8]) * 10**9 // os.sysconf("SC_CLK_TCK")


def minor_faults(pid):
    """Of the process, and of the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[7]) + int(fields[8])


def limit_cpu(folder, quota_us):
    unified = (folder / "cpu.max").exists()
    name, none = ("cpu.max", "max") if unified else ("cpu.cfs_quota_us", "-1")
    (folder / name).write_text(str(quota_us or none))


def throttling(folder):
    """The throttled periods and nanoseconds so far."""
    stat = dict(line.split() for line in (folder / "cpu.stat").read_text().splitlines())
    ns = int(stat.get("throttled_time", 0)) + 1000 * int(stat.get("throttled_usec", 0))
    return int(stat["nr_throttled"]), ns
