"""Stack samples in each format, read back by that format's own tools."""

import json
import re

import pytest
from harness import ROOT, build, chrome_events, run
from profiles import pprof, pprof_top, read_folded
from readers import read
from viewers import open_perfetto, screenshot
from workloads import export_synthetic

EVERY_FORMAT = "chrome,xspace,perfetto,hta,folded,folded-off-cpu,pprof"
MAIN = ("trainer", "_start", "main")


def export(folder, *arguments):
    return export_synthetic(folder, *arguments, source=ROOT / "tests/e2e/synthetic_stacks.c")


@pytest.fixture(scope="module")
def made_up(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stacks")
    export(folder, EVERY_FORMAT)
    return folder


def test_folded_stacks_merge_by_name_and_keep_each_name_one_frame(made_up):
    module = (*MAIN, "<module> (train.py:40)")
    assert read_folded(made_up / "stacks.folded") == {
        (*MAIN, "Box<int>::get"): 7,
        (*module, "forward (model.py:12)"): 5,
        (*module, "forward (loss.py:12)"): 1,
        (*MAIN, "trainer+0x4abc", "vfs_read_[k]"): 6,
        ("_ w:1", "[truncated]", "a:b\\x0ac\ufffd"): 1,
        ("_ w:1", "[truncated]", "jit_12"): 2,
        ("_ w:1", "[no stack]"): 1,
    }
    assert read_folded(made_up / "off-cpu.folded") == {
        ("[off-CPU microseconds]", *MAIN, "lock", "futex_wait_[k]"): 500_000
    }


def test_pprof_keeps_running_and_waiting_apart(made_up):
    profile = made_up / "profile.pb.gz"
    top = pprof_top(profile)
    assert top["main"] == (0, 190)
    assert top["Box<int>::get"] == (70, 70)
    assert top["<module>"] == (0, 60)
    assert top["trainer+0x4abc"] == (0, 60)
    assert "lock" not in top
    assert pprof_top(profile, "-sample_index=samples")["vfs_read"] == (6, 6)
    assert pprof_top(profile, "-sample_index=off_cpu") == {
        "futex_wait": (500, 500),
        **dict.fromkeys(["lock", "main", "_start"], (0, 500)),
    }


def test_pprof_has_mappings_lines_labels_and_losses(made_up):
    profile = made_up / "profile.pb.gz"
    raw = pprof(profile, "-raw")
    assert re.search(r"(?m)^1: \S+ /opt/trainer 00ff12ab34cd56ef \[FN\]", raw)
    assert re.search(r"0x2004 M=1 Box<int>::get", raw)
    assert "forward /src/model.py:12" in raw and "s=3" in raw
    assert "Period: 10000000\n" in raw
    assert "wait_reason:[a mutex]" in raw
    assert "Source samples lost 7 events" in raw
    assert "pid:[100] tid:[101]" in raw
    assert pprof_top(profile, "-tagfocus=thread=w;1")["[truncated]"] == (0, 30)
    assert b"a;b\nc\xef\xbf\xbd" in raw.encode()
    assert "[truncated]" not in pprof_top(profile, "-tagfocus=thread=trainer")


def test_a_profile_of_many_buffers_is_whole(tmp_path):
    export(tmp_path, "pprof", "on", 30_000)
    assert pprof_top(tmp_path / "profile.pb.gz", "-sample_index=samples")["main"] == (0, 30_019)


@pytest.fixture(scope="module")
def perfetto():
    with open_perfetto() as viewer:
        yield viewer


def test_perfetto_has_samples_and_keeps_waits_out_of_them(made_up, perfetto):
    perfetto.load(made_up / "trace.pftrace")
    assert perfetto.errors() == []
    assert perfetto.broken_tracks() == []
    screenshot(perfetto.browser, "perfetto-stacks")
    assert perfetto.query(
        "select tid, frame.name, mapping.name, build_id, rel_pc, depth, cpu_mode, count(*)"
        " from perf_sample join thread using (utid)"
        " join stack_profile_callsite site on site.id = callsite_id"
        " join stack_profile_frame frame on frame.id = frame_id"
        " join stack_profile_mapping mapping on mapping.id = frame.mapping"
        " where cpu = 1 group by callsite_id order by min(ts)"
    ) == [
        (101, "a;b\nc\ufffd", "/opt/trainer", "00ff12ab34cd56ef", 0x3000, 1, "user", 1),
        (100, "Box<int>::get", "/opt/trainer", "00ff12ab34cd56ef", 0x2000, 2, "user", 4),
        (100, "Box<int>::get", "/opt/trainer", "00ff12ab34cd56ef", 0x2004, 2, "user", 3),
        (101, "jit 12", "/[generated]", "", 0, 1, "user", 2),
        (100, "forward", "/src/model.py", "", 12, 3, "user", 5),
        (100, "forward", "/src/loss.py", "", 12, 3, "user", 1),
        (100, "vfs_read", "/[kernel.kallsyms]", "", 0, 3, "kernel", 6),
        (101, "[no stack]", "/[unknown]", "", 0, 0, "user", 1),
    ]
    assert perfetto.query("select ts - start_ts, value from counter, trace_bounds order by ts") == [
        (n * 10_000_000, n * 10_000_000) for n in range(1, 24)
    ]
    waiting = "futex_wait_[k]\nlock\nmain\n_start"
    assert perfetto.query(
        "select tid, slice.name, extract_arg(arg_set_id, 'debug.weight_ns'),"
        " extract_arg(arg_set_id, 'debug.stack') from slice"
        " join (select id, utid from thread_track) track on track.id = track_id"
        " join (select utid, tid from thread) using (utid)"
        " where category = 'sample' order by ts"
    ) == [
        (100, "stack at start", None, waiting),
        (100, "off-CPU", 300_000_000, waiting),
        (100, "off-CPU", 200_000_000, waiting),
        (101, "stack at end", None, "main\n_start"),
    ]


def test_the_formats_agree_on_a_real_capture(start, record, perfetto):
    target = start(build("symbols_target.c"))
    options = "--sample-rate", 999, "--format", "perfetto,folded,folded-off-cpu,pprof"
    recording = record("--pid", target.pid, *options)
    assert [target.ask(command) for command in ("own", "sleep", "kernel")] == ["done"] * 3
    folder = recording.stop().folder

    def total(stacks, name):
        return sum(number for stack, number in stacks.items() if name in stack)

    running, waiting = (read_folded(folder / f"{name}.folded") for name in ("stacks", "off-cpu"))
    working, slept = total(running, "hidden_work"), total(waiting, "hidden_wait")
    assert working and total(running, "vfs_read_[k]") and slept >= 250_000
    counts = pprof_top(folder / "profile.pb.gz", "-sample_index=samples")
    assert counts["hidden_work"][1] == working
    assert sum(own for own, _ in counts.values()) == sum(running.values())
    waits = pprof_top(folder / "profile.pb.gz", "-sample_index=off_cpu")
    assert waits["hidden_wait"][1] == pytest.approx(slept / 1000, abs=0.1)

    perfetto.load(folder / "trace.pftrace")
    assert perfetto.errors() == []
    assert perfetto.query(
        "select count(*), sum(frame.name = 'hidden_work') from perf_sample"
        " join stack_profile_callsite site on site.id = callsite_id"
        " join stack_profile_frame frame on frame.id = frame_id"
    ) == [(sum(running.values()), counts["hidden_work"][0])]
    assert perfetto.query(
        "select (sum(extract_arg(arg_set_id, 'debug.weight_ns')) + 999) / 1000 from slice"
        " where name = 'off-CPU' and extract_arg(arg_set_id, 'debug.stack') glob '*hidden_wait*'"
    ) == [(pytest.approx(slept, abs=5),)]


def test_the_other_formats_leave_samples_out(made_up):
    events = read(made_up, "xspace").events
    assert {event.name for event in events} >= {"work", "gemm"}
    assert not [event for event in events if event.cat == "sample" or "stack" in event.args]
    stacks = {event["name"] for event in chrome_events(made_up) if event.get("cat") == "sample"}
    assert stacks == {"stack at start", "long wait", "stack at end"}
    events = json.loads((made_up / "hta/rank-0.json").read_text())["traceEvents"]
    assert {"kernel", "sample"} & {event.get("cat") for event in events} == {"kernel"}


@pytest.mark.parametrize(
    "kinds, written, remedy",
    [
        ("on", {"stacks.folded", "profile.pb.gz"}, "with --format folded\n"),
        ("off", {"off-cpu.folded", "profile.pb.gz"}, "with --format folded-off-cpu\n"),
        ("none", set(), "record for longer"),
    ],
)
def test_a_recording_goes_on_past_a_format_with_nothing_to_write(tmp_path, kinds, written, remedy):
    result = export(tmp_path, "folded,folded-off-cpu,pprof", kinds)
    assert {path.name for path in tmp_path.iterdir()} == written
    assert remedy in result.stderr
    assert all(name in result.stdout for name in written)
    assert ("7 samples were lost" in result.stderr) == bool(written)
    if kinds == "off":
        assert pprof_top(tmp_path / "profile.pb.gz")["futex_wait"] == (500, 500)


def test_a_skipped_format_that_has_no_one_file_is_named(tmp_path):
    result = run("--sources", "sched", "--format", "hta", "-o", tmp_path / "out", "--", "true")
    assert "no hta was written: the format hta needs work on a GPU" in result.stderr


@pytest.mark.parametrize("name", ["a.folded", "a.pb.gz"])
def test_exporting_a_capture_without_samples_says_so(tmp_path, name):
    result = run("export", ROOT / "tests/data/format-1.ebprof", "-o", tmp_path / name, check=False)
    assert result.returncode == 1
    assert "has no stack samples" in result.stderr
    assert not list(tmp_path.iterdir())
