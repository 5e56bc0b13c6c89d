"""A plugin that fails loses only its own data."""

import contextlib
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import Recording, report, run, wait_until
from plugins import DEVICE, counts, options, plugin, rows
from readers import read

# Its ARGS, then its status, words of its reason, its losses and whether more may have been lost.
DYING = [
    ("crash@open", "unavailable", "died in open, of signal 11", None, None),
    ("2@open", "unavailable", "in its own words", None, None),
    ("abort@start", "partial", "died in start, of signal 6", 0, True),
    ("1@start", "partial", "in its own words; it failed in start", 0, True),
    ("hang@start", "partial", "hung in start", 0, True),
    ("exit@poll", "partial", "exited in poll, with status 0", 0, True),
    ("1@poll", "partial", "failed in poll", 0, True),
    ("hang@poll", "partial", "hung in poll", 0, True),
    ("thread@start", "partial", "died between calls", 0, True),
    ("hang@stop", "partial", "hung in stop", 0, True),
    ("crash@close", "partial", "died in close", 0, False),
    ("hang@close", "partial", "hung in close", 0, False),
]
LATE = [
    ("hang@open", "unavailable", "hung in open", None, None),
    ("dawdle@open", "partial", "slow to open", 0, False),
]
UNRULY = [
    ("scribble@poll", "partial", "overwrote the memory", 0, True),
    ("breed@poll", "partial", "more than 64 processes", 0, True),
    ("hog@poll", "partial", "more than 1.00 GiB of memory", 0, True),
    ("misuse@poll", "partial", "wrong handle, name or time", 7, False),
    ("lose@start", "partial", "queue overflowed", 12, True),
    ("fork@start", "ok", "", 0, False),
    ("exceed@start", "ok", "", 0, False),
]


def name_of(place):
    return f"plugin:faulty#{place + 1}" if place else "plugin:faulty"


def family_of(pid):
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        return []
    return [each for child in children for each in (int(child), *family_of(child))]


def is_gone(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def wait_for_text(recording, *texts):
    capture = recording.folder / "capture.ebprof"
    wait_until(lambda: all(text.encode() in capture.read_bytes() for text in texts))


def check(result, cases):
    for place, (plan, status, words, lost, lost_unknown) in enumerate(cases):
        row = rows(result)[name_of(place)]
        assert row["status"] == status and words in (row["reason"] or ""), (plan, row)
        if status != "unavailable":
            assert (row["lost"], row["lost_unknown"]) == (lost, lost_unknown), (plan, row)
            assert counts(result, name_of(place)) == {"before": 1}, plan
    assert rows(result)["sched"]["status"] == rows(result)["plugin:npu"]["status"] == "ok"
    assert counts(result, "plugin:npu")["request"] == 2000
    assert not result["truncated"]


@pytest.fixture
def idle(start):
    return start("sh", "-c", "echo ready; read line")


@pytest.fixture
def late(tmp_path, idle):
    """A future of a recording. Its wait for `open` runs beside the test's wait for `stop`."""
    arguments = "--pid", idle.pid, "--sources", "sched", "--format", "none"
    plugins = *options(plugin(), *(case[0] for case in LATE)), "--plugin", plugin(DEVICE)
    with ThreadPoolExecutor() as pool:
        future = pool.submit(Recording, tmp_path / "late", *arguments, *plugins)
        yield future
        future.result().kill()


def test_a_crash_an_exit_or_a_hang_in_any_callback(record, idle, late):
    recording = record(
        *("--pid", idle.pid, "--sources", "sched", "--format", "chrome"),
        *options(plugin(), *(case[0] for case in DYING)),
        *("--plugin", plugin(DEVICE)),
        *("--plugin", plugin("plugins/faulty.c", "-DAT_LOAD=crash")),
    )
    wait_for_text(recording, "exited in poll", "failed in poll", "between calls")
    family = family_of(recording.process.pid)

    # The target is released while ebprof still waits for the plugins that hang.
    def holds_links():
        for entry in Path(f"/proc/{recording.process.pid}/fdinfo").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if re.search(r"link_type:\t(?!iter)", entry.read_text()):
                    return True
        return False

    assert holds_links()
    recording.process.send_signal(signal.SIGINT)
    wait_until(lambda: not holds_links())
    assert not all(map(is_gone, family))
    recording.wait()
    assert all(map(is_gone, family))
    check(recording.report, [*DYING, ("", "unavailable", "died while loading", None, None)])
    assert "plugin:faulty#3: it died in start" in recording.stderr

    # After its end, a plugin's counters are unknown: they neither hold nor fall to 0.
    summary = recording.counters("faulty#6: amount")[0]
    assert summary["total"] == 7 and summary["min"] > 0
    (unknown,) = read(recording.folder, "chrome").named("faulty#6: level")
    assert unknown.args == {"V": "NaN"}

    wait_for_text(late.result(), "slow to open")
    check(late.result().stop().report, LATE)


def test_garbage_bad_calls_forks_and_greed(record, idle):
    recording = record(
        *("--pid", idle.pid, "--sources", "sched", "--format", "chrome"),
        *options(plugin(), *(case[0] for case in UNRULY)),
        *("--plugin", plugin(DEVICE)),
    )
    wait_for_text(recording, "overwrote", "64 processes", "of memory")
    family = family_of(recording.process.pid)
    recording.stop()
    assert all(map(is_gone, family))
    check(recording.report, UNRULY)
    assert "\033" not in recording.summary + recording.stderr
    assert "Events were lost" not in str(recording.report["verdict"])
    trace = read(recording.folder, "chrome")
    assert not trace.named("from a child") and not trace.named("wrong")
    assert trace.named("é" * 127)[0].args == {"tracks": 1023, "text": "é" * 511}


def test_a_flood_is_counted_and_does_not_end_the_recording(tmp_path, idle):
    run(
        *("--sources", "plugins", "--format", "none", "-o", tmp_path, "--max-size", "8M"),
        *options(plugin(), "flood@start", "flood@start", "flood@stop", *[""] * 4),
        *("--plugin", plugin(DEVICE), "--pid", idle.pid, "-d", "0.3"),
    )
    result = report(tmp_path)
    assert result["warnings"] == [] and rows(result)["plugin:npu"]["status"] == "ok"
    for row in map(rows(result).get, map(name_of, range(3))):
        # Its span, its level, and its amount, which is drawn with two samples.
        assert row["events"] + row["lost"] == 100_000 + 4 and row["lost"], row
        assert "share of the capture" in row["reason"]
    assert "faster than a plugin may" in rows(result)[name_of(0)]["reason"]
    assert (tmp_path / "capture.ebprof").stat().st_size < 2 * 2**20


def test_a_flood_at_the_end_is_kept_whole_and_names_are_bounded(tmp_path, idle):
    plans = "flood@stop", "names@start", *[""] * 6
    arguments = "--sources", "plugins", "--format", "none", "-o", tmp_path
    run(*arguments, *options(plugin(), *plans), "--pid", idle.pid, "-d", "0.05")
    flooder, namer = map(rows(report(tmp_path)).get, map(name_of, range(2)))
    assert (flooder["status"], flooder["events"]) == ("ok", 100_004)
    assert (namer["events"], namer["lost"]) == (17_004, 0) and "too many names" in namer["reason"]


def test_a_missing_library_and_a_wrong_clock_are_explained(tmp_path, idle):
    needy = plugin("plugins/faulty.c", "-Dusleep=vendors_function")
    arguments = "--sources", "plugins", "-o", tmp_path, "--pid", idle.pid, "-d", "0.01"
    wrong = plugin("plugins/faulty.c", "-DCLOCK_DIVISOR=1000")
    run(*arguments, "--plugin", needy, "--plugin", wrong)
    first, second = report(tmp_path)["sources"]
    assert first["status"] == "unavailable" and "vendors_function" in first["reason"]
    assert second["status"] == "partial" and "is it on ebprof's clock?" in second["reason"]


def test_its_chatter_stays_out_of_a_streamed_capture(tmp_path, idle):
    arguments = "--sources", "plugins", "-o", "-", "--pid", idle.pid, "-d", "0.01"
    arguments = *arguments, *options(plugin(), "chatter@start")
    quiet = run(*arguments, text=False)
    heard = run(*arguments, "--verbose", text=False)
    assert b"chatter" not in quiet.stdout + quiet.stderr + heard.stdout
    assert heard.stderr.count(b"chatter from the plugin\n") == 10_000
    (tmp_path / "capture").write_bytes(quiet.stdout)
    assert counts(report(tmp_path / "capture"), "plugin:faulty") == {"before": 1}


def test_it_holds_nothing_of_ebprofs_and_dies_with_it(record, idle):
    with open(os.devnull) as inherited:
        recording = record(
            *("--pid", idle.pid, "--sources", "sched"),
            *options(plugin(), "fork@start", "hang@start"),
            pass_fds=[inherited.fileno()],
        )
    wait_for_text(recording, "before")
    # Two guards, two plugins, and the orphan.
    wait_until(lambda: sum(not is_gone(pid) for pid in family_of(recording.process.pid)) >= 5)
    family = family_of(recording.process.pid)
    guards = Path(f"/proc/{recording.process.pid}/task/{recording.process.pid}/children")
    hung = family_of(guards.read_text().split()[1])[0]
    held = {fd.name: os.readlink(fd) for fd in Path(f"/proc/{hung}/fd").iterdir()}
    assert held == dict.fromkeys("012", os.devnull)
    assert "bpf-map" not in Path(f"/proc/{hung}/maps").read_text()
    recording.kill()
    wait_until(lambda: all(map(is_gone, family)))


def test_it_is_no_target_when_ebprof_is_in_the_recorded_cgroup(cgroup, record, idle):
    (cgroup / "cgroup.procs").write_text(str(idle.pid))
    recording = record(
        *("--cgroup", cgroup, "-d", "0.1", "--sources", "sched", "--plugin", plugin(DEVICE)),
        preexec_fn=lambda: (cgroup / "cgroup.procs").write_text("0"),
    ).wait()
    idle.kill()
    assert {thread["pid"] for thread in recording.report["threads"]} == {idle.pid}
