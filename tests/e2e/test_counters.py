"""The counters source, against `perf stat` and the kernel's own figures."""

import os
import re
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from counting import (
    COUNTED,
    PAGES_A_ROUND,
    WORKERS,
    limit_cpu,
    minor_faults,
    parse_perf,
    perf_stat,
    series,
    stolen_ns,
    throttling,
    total,
)
from harness import PATIENCE, run, wait_until

EVENTS = "task-clock,page-faults,cs"
PERF_EVENT_ARRAY = 4


def near(value):
    return pytest.approx(value, rel=0.02)


@pytest.fixture
def target(start):
    return start(COUNTED)


def test_events_and_defaults_agree_with_perf(start, record):
    first, second = start(COUNTED), start(COUNTED)
    with perf_stat(EVENTS, first.pid, second.pid) as perf:
        recording = record("--pid", f"{first.pid},{second.pid}", "--events", EVENTS)
        stolen = stolen_ns()
        first.ask("work 100")
        second.ask("work 50")
        stolen = stolen_ns() - stolen
        recording.stop()
    assert perf["page-faults"] >= 150 * WORKERS * PAGES_A_ROUND
    for name in EVENTS.split(","):
        assert total(recording, name) == near(perf[name]), name
    faults = total(recording, "minor-faults") + total(recording, "major-faults")
    assert faults == near(perf["page-faults"])
    assert total(recording, "context-switches") == near(perf["cs"])
    cpu_time = total(recording, "cpu-time")
    assert 0.98 * perf["task-clock"] - stolen <= cpu_time <= 1.02 * perf["task-clock"]
    assert series(recording, "cs")["pid"] is None


@pytest.mark.guest
def test_threads_and_children_count_once_though_the_target_exits(target, record):
    # The first run faults the code in.
    target.ask("work 1")
    recording = record("--pid", target.pid, "--sources", "counters", "--events", EVENTS)
    before = minor_faults(target.pid)
    target.ask("work 20")
    target.tell("exit")
    os.waitid(os.P_PID, target.pid, os.WEXITED | os.WNOWAIT)
    faults = minor_faults(target.pid) - before
    recording.wait()
    assert total(recording, "minor-faults") + total(recording, "major-faults") == near(faults)
    assert total(recording, "page-faults") == near(faults)
    assert total(recording, "cs") == near(total(recording, "context-switches"))
    assert total(recording, "cpu-time") == pytest.approx(total(recording, "task-clock"), rel=0.15)
    assert series(recording, "cs")["pid"] == target.pid


def test_totals_are_whole_with_no_reading_between_start_and_exit(target, record):
    recording = record("--pid", target.pid, "--counter-interval", "1h", "--events", "faults")
    before = minor_faults(target.pid)
    target.ask("work 10")
    target.process.send_signal(signal.SIGKILL)
    os.waitid(os.P_PID, target.pid, os.WEXITED | os.WNOWAIT)
    faults = minor_faults(target.pid) - before
    recording.wait()
    assert total(recording, "minor-faults") == near(faults)
    assert series(recording, "faults")["samples"] == 1


def test_a_command_counts_from_its_exec(record):
    command = [COUNTED, "hold 2000"]
    witness = ["perf", "stat", "-x,", "-e", "page-faults", *command]
    perf = subprocess.run(witness, capture_output=True, text=True, timeout=PATIENCE, check=True)
    recording = record("--raw-events", "0x2:1:my faults", "--", *command).wait()
    assert total(recording, "minor-faults") == near(parse_perf(perf.stderr)["page-faults"])
    assert 0 < total(recording, "my faults") <= total(recording, "minor-faults") + 10


def test_modifiers_aliases_and_sysfs_forms(target, record):
    names = ["faults:u", "faults:k", "software/config=2,config1=0/", "sched:sched_process_fork"]
    recording = record("--pid", target.pid, "--sources", "sched", "--events", ",".join(names))
    target.ask("work 50")
    recording.stop()
    user, kernel, both, forks = (total(recording, name) for name in names)
    assert user + kernel == both
    assert kernel < user == near(50 * WORKERS * PAGES_A_ROUND)
    assert forks == pytest.approx(50 + 2, abs=2)
    for text in recording.summary, run("report", recording.folder).stdout:
        assert re.search(rf"^faults:u +{user:,} ", text, re.M)
    assert re.search(r"^CPU \d+%, RSS \d.*, faults [\d,]+ minor", recording.summary, re.M)


def test_cpu_time_does_not_move_in_ticks(target, record):
    """Wherever the thread ran through a whole interval, that interval shows one CPU."""
    recording = record("--pid", target.pid, "--counter-interval", "1ms")
    # On one CPU, each reading would end the thread's turn. On a busy host, so would other work.
    for pid, cpu in zip((target.pid, recording.process.pid), os.sched_getaffinity(0), strict=False):
        os.sched_setaffinity(pid, {cpu})
        os.setpriority(os.PRIO_PROCESS, pid, -20)
    target.ask("spin 1000")
    recording.stop()
    graph = [
        (event["ts"], *event["args"].values())
        for event in recording.events
        if event["ph"] == "C" and event["name"] == "cpu-time"
    ]
    turns = [(span["ts"], span["ts"] + span["dur"]) for span in recording.spans("sched", "running")]
    inside = sorted(
        share
        for (since, share), (until, _) in zip(graph, graph[1:], strict=False)
        if any(begin < since and until < end for begin, end in turns)
    )
    assert series(recording, "cpu-time")["max"] <= 100.01
    assert len(inside) >= 5
    assert inside[len(inside) // 4] > 90


def test_a_sleeping_target_counts_zero_and_shows_its_memory(target, record):
    target.ask("hold 10000")
    target.ask("threads 2000")
    tasks = Path(f"/proc/{target.pid}/task")
    wait_until(lambda: all(") S " in (task / "stat").read_text() for task in tasks.iterdir()))

    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    recording = record(
        "--pid", target.pid, "-d", "100ms", "-e", EVENTS, preexec_fn=few_files
    ).wait()
    resident = int(Path(f"/proc/{target.pid}/statm").read_text().split()[1]) * 4096
    for name in "task-clock", "cs", "cpu-time", "minor-faults":
        assert (total(recording, name), series(recording, name)["non_finite"]) == (0, 0)
    assert series(recording, "rss")["last"] == near(resident)
    assert "warning" not in recording.stderr


@pytest.mark.guest
def test_a_limit_above_the_targets_cgroup(cpu_cgroup, target, record):
    (cpu_cgroup / "below/cgroup.procs").write_text(str(target.pid))
    limit_cpu(cpu_cgroup, 5000)
    recording = record("--pid", target.pid, "--sources", "counters")
    before = throttling(cpu_cgroup)
    wait_until(lambda: target.ask("spin 100") and throttling(cpu_cgroup)[0] >= before[0] + 3)
    limit_cpu(cpu_cgroup, None)
    periods, ns = (
        after - first for after, first in zip(throttling(cpu_cgroup), before, strict=True)
    )
    recording.stop()
    assert recording.report["cpu"]["limits"] == [
        {
            "cgroup": str(cpu_cgroup),
            "cpus": 0.05,
            "periods": recording.report["cpu"]["limits"][0]["periods"],
            "throttled_periods": periods,
            "throttled_ns": near(ns),
        }
    ]
    assert total(recording, "cpu-throttled") == near(ns)
    assert re.search(rf" 0.05 +{periods} of \d+ ", recording.summary)


def test_a_cgroup_counts_a_process_only_while_it_is_inside(cpu_cgroup, start, record):
    resident, visitor = start(COUNTED), start(COUNTED)
    (cpu_cgroup / "below/cgroup.procs").write_text(str(resident.pid))
    recording = record("--cgroup", cpu_cgroup, "--sources", "counters", "--events", "faults")

    def iterators():
        descriptors = Path(f"/proc/{recording.process.pid}/fdinfo")
        listing = subprocess.run(["grep", "-rsh", "^pid:", descriptors], capture_output=True)
        return {int(line.split()[1]) for line in listing.stdout.splitlines()}

    resident.ask("hold 10000")
    for _ in range(2):
        visitor.ask("hold 5000")
        (cpu_cgroup / "cgroup.procs").write_text(str(visitor.pid))
        wait_until(lambda: visitor.pid in iterators())
        (cpu_cgroup.parent / "cgroup.procs").write_text(str(visitor.pid))
        wait_until(lambda: visitor.pid not in iterators())
    (cpu_cgroup / "cgroup.procs").write_text(str(visitor.pid))
    wait_until(lambda: visitor.pid in iterators())
    visitor.ask("spin 100")
    visitor.ask("hold 20000")
    recording.stop()
    assert total(recording, "minor-faults") == near(30000)
    assert total(recording, "faults") == near(30000)


def test_counters_are_tracks_in_every_format(target, record):
    import readers  # noqa: PLC0415 (a guest takes long to import it)

    formats = ",".join(readers.FORMATS)
    recording = record("--pid", target.pid, "--events", "faults", "--format", formats)
    target.ask("work 5")
    recording.stop()
    for format_name in readers.FORMATS:
        tracks = readers.read(recording.folder, format_name).counters
        for name in "faults", "cpu-time", "rss", "context-switches":
            (samples,) = (values for track, values in tracks.items() if track.split(",")[0] == name)
            assert max(value for _, value in samples) == near(series(recording, name)["max"])


def test_what_cannot_be_counted_is_a_warning_and_no_zero(target, record):
    lacking = ["amd64_k7::RETIRED_INSTRUCTIONS", "uncore_none/event=1/", "no such type"]
    recording = record(
        *("--pid", target.pid, "--events", f"{lacking[0]},faults,{lacking[1]}"),
        *("--raw-events", f"1:4000000:{lacking[2]}"),
    )
    target.ask("work 1")
    events = {event["name"]: event for event in recording.stop().report["cpu"]["events"]}
    for name in lacking:
        assert f"warning: {name} is not counted: " in recording.stderr
        assert any(name in warning for warning in recording.report["warnings"])
        assert events[name]["total"] is None and events[name]["reason"]
        assert not recording.counters(name)
    assert events["faults"]["total"] == total(recording, "faults") > 0


def test_a_counter_that_cannot_be_read_is_no_zero(target, record):
    """So it is with a pinned event that found no free counter. Here it is taken from the map."""
    recording = record("--pid", target.pid, "--sources", "counters", "--events", "faults")
    listing = subprocess.run(
        [
            "grep",
            "-rshA9",
            f"^map_type:\t{PERF_EVENT_ARRAY}$",
            f"/proc/{recording.process.pid}/fdinfo",
        ],
        capture_output=True,
        text=True,
    ).stdout
    (number,) = re.findall(r"map_id:\t(\d+)", listing)
    for key in range(int(re.search(r"max_entries:\t(\d+)", listing)[1])):
        words = map(str, key.to_bytes(4, "little"))
        subprocess.run(["bpftool", "map", "delete", "id", number, "key", *words], check=False)
    target.ask("hold 1000")
    recording.stop()
    assert total(recording, "faults") is None
    assert "warning: faults is not counted" in recording.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--events cycles,branch-mises", "did you mean 'branch-misses'"),
        ("--raw-events 1:2", "CONFIG:TYPE:NAME"),
        ("--counter-interval 500us", "1ms or more"),
        ("--events cs --sources -counters", "turns off counters"),
    ],
)
def test_bad_usage_creates_nothing(tmp_path, arguments, words):
    result = run(*arguments.split(), "--", "touch", "ran", check=False, cwd=tmp_path)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert words in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_command_does_not_inherit_libpfms_setting(tmp_path):
    assert "LIBPFM" not in run("-o", tmp_path / "out", "--events", "cs", "--", "env").stdout
