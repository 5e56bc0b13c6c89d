"""What a plugin adds, where it shows, and which files are refused."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
from harness import BUILD, INCLUDE, PROGRAMS, ROOT, Recording, Target, report, run, wait_until
from html_page import data_of
from plugins import DEVICE, counts, plugin, rows
from readers import read
from terminal import Frames

MS = 1_000_000
KEPT = ROOT / "tests/data/format-1-plugins.ebprof"
FORKER = """
import os, sys
print('ready', flush=True)
for line in sys.stdin:
    child = os.fork()
    if not child: os.read(os.pipe()[0], 1)
    print(child, flush=True)
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The device's plugin is built on the first ABI's header, as it was released."""
    first_abi = f"-include{PROGRAMS}/plugins/abi1/plugin.h"
    target = Target(sys.executable, "-c", FORKER)
    try:
        recording = Recording(
            tmp_path_factory.mktemp("plugins") / "out",
            *("--pid", target.pid, "--format", "chrome,xspace,perfetto", "--sources", "sched"),
            *("--plugin", f"{plugin(DEVICE, first_abi)}:a:b"),
        )
        recording.pids = {target.pid, int(target.ask("fork"))}
        capture = recording.folder / "capture.ebprof"
        wait_until(lambda: capture.read_bytes().count(b"target seen") > 1)
        yield recording.stop()
    finally:
        target.kill()


@pytest.fixture(scope="module", autouse=True)
def top(tmp_path_factory):
    """Its window moves on while the other tests run."""
    target = Target(sys.executable, "-c", FORKER)
    try:
        frames = Frames(
            tmp_path_factory.mktemp("top"),
            *("--pid", target.pid, "-w", "1s", "--sources", "sched", "--format", "chrome"),
            *("--plugin", f"{plugin(DEVICE)}:busy", "--plugin", f"{plugin()}:crash@poll"),
        )
        yield frames
        frames.process.kill()
        frames.process.wait()
    finally:
        target.kill()


@pytest.mark.parametrize("format_name", ["chrome", "xspace", "perfetto"])
def test_its_events_are_in_each_format(recorded, format_name):
    trace = read(recorded.folder, format_name)
    (earlier,) = trace.named("warm-up")

    def times(name):
        (event,) = trace.named(name)
        return event.start - earlier.start, event.end - earlier.start

    assert times("warm-up") == (0, 2 * MS) and earlier.args["began_earlier"]
    assert times("matmul") == (5 * MS, 15 * MS)
    assert times("train") == (6 * MS, 17 * MS)
    assert times("reset") == (3 * MS, 3 * MS)
    assert times("drifted") == pytest.approx((20 * MS, 30 * MS), abs=2)
    assert not trace.named("long ago")
    assert trace.named("still running")[0].args["unfinished"]
    assert len(trace.named("request")) == 2000
    assert {event.args["target"] for event in trace.named("target seen")} == recorded.pids
    given = {"offset": -3, "size": 4096, "load": 0.5, "fused": True, "args": "a:b"}
    if format_name == "xspace":
        given["fused"] = "true"
    assert trace.named("matmul")[0].args == given
    (heat,) = (samples for name, samples in trace.counters.items() if "npu: heat" in name)
    assert [(when - earlier.start, value) for when, value in heat[:2]] == [(0, 40), (10 * MS, 60)]


def check_report(result, requests=2000):
    assert set(rows(result)) == {"sched", "plugin:npu"}
    row = rows(result)["plugin:npu"]
    assert (row["status"], row["reason"], row["lost"]) == ("ok", "firmware 1.2", 0)
    assert row["events"] > requests + 6
    assert counts(result, "plugin:npu") == {
        "request": requests,
        **dict.fromkeys(["matmul", "train", "warm-up", "drifted", "still running"], 1),
    }
    totals = {each["name"]: each["total"] for each in result["counters"]}
    assert totals == {"npu: heat": None, "npu: moved": 4000, "npu: busy": 5 * MS}


def test_it_is_a_source_of_its_own_in_the_report_the_page_and_a_merge(recorded, tmp_path):
    check_report(recorded.report)
    text = run("report", recorded.folder, "--html", tmp_path / "page.html").stdout
    assert "npu: heat" in run("report", recorded.folder).stdout and "\033" not in text
    page = str(data_of(tmp_path / "page.html"))
    assert "npu: engine" in page and "npu: moved" in page and "bytes/s" in page
    run("merge", recorded.folder, "-o", tmp_path / "merged", "--format", "none")
    check_report(report(tmp_path / "merged"))


def test_a_kept_capture_still_reads():
    check_report(report(KEPT), requests=8)


def test_its_spans_are_never_steps(recorded):
    result = run("report", recorded.folder, "--json", "--step", "train").stdout
    assert '"cat": "step"' not in result and '"train"' in result


def test_the_flight_recorder_saves_it(record, start):
    target = start(sys.executable, "-c", FORKER)
    arguments = "--flight-recorder", "1s", "--sources", "sched", "--format", "none", "-d", "0.2"
    recording = record("--pid", target.pid, *arguments, "--plugin", plugin(DEVICE)).wait()
    (save,) = recording.folder.iterdir()
    result = report(save)
    assert rows(result)["plugin:npu"]["status"] == "ok"
    assert counts(result, "plugin:npu").items() >= {"request": 2000, "matmul": 1}.items()


def test_a_last_reading_is_in_order_when_ebprof_is_late_to_stop_it(record):
    arguments = "--pid", os.getpid(), "--sources", "plugins", "--format", "none", "-d", "0.1"
    recording = record(*arguments, "--plugin", f"{plugin(DEVICE)}:busy")
    recording.process.send_signal(signal.SIGSTOP)
    time.sleep(0.2)
    recording.process.send_signal(signal.SIGCONT)
    row = recording.wait().source("plugin:npu")
    assert (row["status"], row["lost"]) == ("ok", 0)


def test_the_example_sees_a_cgroup_wait_for_its_cpu(cgroup, record, start):
    spin = f"echo $$ > {cgroup}/cgroup.procs; yes >/dev/null & yes >/dev/null & echo ready; wait"
    target = start("taskset", "-c", min(os.sched_getaffinity(0)), "sh", "-c", spin)
    example = BUILD / "examples/plugins/pressure.so"
    recording = record(
        *("--pid", target.pid, "-d", "0.4", "--sources", "plugins"),
        *("--plugin", f"{example}:interval=10,cgroup={cgroup}"),
        *("--plugin", f"{example}:cgroup={cgroup}/below"),
    ).wait()
    target.kill()
    duration = recording.report["duration_ns"]
    assert 0.2 * duration < recording.counters("pressure: cpu some")[0]["total"] < 1.2 * duration
    assert recording.counters("pressure#2: cpu some")[0]["total"] == 0
    assert recording.spans("plugin:pressure", "cpu stall")
    assert not recording.spans("plugin:pressure#2")


def test_cxx_a_later_headers_entry_and_paths_as_people_type_them(tmp_path):
    strict = "-std=c++11", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fvisibility=hidden"
    shutil.copy(plugin("plugins/minimal.cc", *strict), tmp_path / "a:b c.so")
    shutil.copy(plugin("plugins/faulty.c", "-DGROWN"), tmp_path / "libm.so.6")
    arguments = "--plugin", "a:b c.so:x:y", "--plugin=libm.so.6"
    run(
        "--sources",
        "plugins",
        "-o",
        "out",
        *arguments,
        "--pid",
        os.getpid(),
        "-d",
        "0.01",
        cwd=tmp_path,
    )
    result = report(tmp_path / "out")
    assert rows(result)["plugin:minimal"]["reason"] == "x:y"
    assert rows(result)["plugin:faulty"]["status"] == "ok"
    assert counts(result, "plugin:faulty") == {"before": 1}


def test_the_header_is_c99():
    strict = "-std=c99", "-Wall", "-Wextra", "-Wno-unused-parameter", "-pedantic", "-Werror"
    subprocess.run(["gcc", *strict, "-fsyntax-only", f"-I{INCLUDE}", PROGRAMS / DEVICE], check=True)


def test_a_dry_run_lists_it_and_runs_none_of_it():
    path = plugin("plugins/faulty.c", "-DAT_LOAD=crash")
    result = run("--dry-run", "--sources", "plugins", "--plugin", f"{path}:x=1", "--", "true")
    assert (
        f"plugin:faulty: a process with ebprof's privileges runs {path} with x=1" in result.stdout
    )
    assert result.stderr == ""


def test_what_cannot_be_used_is_refused_before_the_command_runs(tmp_path):
    (tmp_path / "text.so").write_text("not a library")
    (tmp_path / "cut.so").write_bytes(plugin().read_bytes()[:2000])
    os.mkfifo(tmp_path / "pipe.so")
    (tmp_path / "open").mkdir()
    for name in "writable.so", "theirs.so", "open/inside.so":
        shutil.copy(plugin(), tmp_path / name)
    (tmp_path / "writable.so").chmod(0o757)
    (tmp_path / "open").chmod(0o777)
    os.chown(tmp_path / "theirs.so", 54321, 54321)
    for option, status, words in [
        ("", 2, "--plugin"),
        ("./missing.so:x", 1, "cannot open './missing.so'"),
        ("libm.so.6", 1, "library folders are not searched"),
        ("text.so", 1, "not a shared library"),
        ("pipe.so", 1, "not a shared library"),
        ("open", 1, "not a shared library"),
        ("cut.so", 1, "cut.so' is not a"),
        ("/bin/true", 1, "is not a plugin"),
        (plugin("plugins/faulty.c", "-DNEEDS=2"), 1, "needs plugin ABI 2, and this ebprof has 1"),
        (plugin("plugins/faulty.c", '-DNAME="a:b"'), 1, "is malformed"),
        ("writable.so", 1, f"other users can change '{tmp_path}/writable.so'"),
        ("theirs.so", 1, "other users can change"),
        ("open/inside.so", 1, f"other users can change '{tmp_path}/open'"),
        (f"{plugin()}:3@open", 2, "faulty refuses '3@open': in its own words"),
    ]:
        arguments = "--sources", "plugins", "--plugin", option, "-o", "out", "--", "touch", "ran"
        result = run(*arguments, cwd=tmp_path, check=False)
        assert result.returncode == status and words in result.stderr, (option, result.stderr)
        assert not (tmp_path / "ran").exists() and not (tmp_path / "out").exists()
    invoker = os.environ | {"SUDO_UID": "54321", "SUDO_GID": "54321"}
    arguments = "--dry-run", "--sources", "plugins", "--plugin", "theirs.so", "--pid", os.getpid()
    run(*arguments, cwd=tmp_path, env=invoker)


def test_a_rolling_window_keeps_its_names_and_only_its_own_part(top):
    top.wait_for("ebprof top", times=3)
    result = top.stop()
    assert set(counts(result, "plugin:npu")) == {"work"}
    assert rows(result)["plugin:npu"]["status"] == "ok"
    assert "died in poll" in rows(result)["plugin:faulty"]["reason"]
    counters = {each["name"]: each for each in result["counters"]}
    assert counters["npu: heat"]["mean"] == 40
    assert counters["npu: busy"]["max"] == pytest.approx(25, rel=0.01)
    assert 0 < counters["npu: busy"]["total"] <= result["duration_ns"] / 4 + 10
    assert counters["faulty: level"]["max"] is None and counters["faulty: amount"]["max"] is None
    assert b"npu: engine" in (top.folder / "trace.json").read_bytes()
