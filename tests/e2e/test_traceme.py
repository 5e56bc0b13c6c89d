"""The source traceme on a stand-in, for what no wheel does. tests/frameworks has the real thing."""

import os
import signal
from pathlib import Path

import pytest
from harness import ROOT, build, read_line, report, wait_until

ONLY = ("--sources", "traceme", "--format", "chrome")
NAMES = {
    "plain": ("plain", {}),
    "no#arguments": ("no#arguments", {}),
    " spaced # a = 1 , b= ,=2, c #": ("spaced", {"a": 1}),
    "inner#a=1#b=2#": ("inner", {"a": 1}),
    "twice#a=1,a=2,_pt=3#": ("twice", {"a": 2}),
    "commas#s=[1,(2,3)],q='x,y',e=a=b#": ("commas", {"s": "[1,(2,3)]", "q": "'x,y'", "e": "a=b"}),
    "numbers#a=-1e3,b=0x10,c=nan,d=1.2.3#": (
        "numbers",
        {"a": -1000.0, "b": "0x10", "c": "nan", "d": "1.2.3"},
    ),
    f"long#a=1,b={'x' * 300}#": ("long", {"a": 1, "b": "x" * 300}),
    f"longer#b={'x' * 500}#": ("longer", {"b": "x" * 500}),
    f"cut#a=1,b={'1' * 5000},c=3#": ("cut", {"a": 1}),
}


def host_of(*flags):
    library = build("traceme_stand_in.cc", "-shared", "-fPIC", *flags, name="libjax_common.so")
    return build("traceme_stand_in.cc", "-DHOST", str(library))


@pytest.mark.guest
@pytest.mark.parametrize("listening", [False, True])
def test_names_are_decoded_and_put_on_their_threads(start, record, listening):
    target = start(host_of())
    if listening:
        target.ask("open")
    recording = record("--pid", target.pid, *ONLY)
    for text in NAMES:
        assert target.ask(text) == ("1" if listening else "2")
    spans = recording.stop().spans("user_annotation")
    assert {span["name"]: span.get("args", {}) for span in spans} == dict(NAMES.values())
    assert len({span["tid"] for span in spans} - {target.pid}) == len(NAMES)
    assert recording.source("traceme")["status"] == "ok"
    assert target.ask("gate") == ("1" if listening else "-1")


def test_the_frameworks_names_are_told_from_the_users(start, record):
    categories = {
        "ParallelMapProduce": "scope",
        "Produce": "user_annotation",
        "Theirs#_src=tensorflow/core/a.cc#": "scope",
        "Mine#_src=ops/a.cc#": "user_annotation",
        "dense/MatMul:MatMul": "cpu_op",
        "dot.4#hlo_op=dot.4#": "cpu_op",
        "load: images": "user_annotation",
        "train#step_num=7#": "step",
    }
    target = start(host_of())
    recording = record("--pid", target.pid, *ONLY)
    for text in (*categories, "end: dot.4"):
        target.ask(text)
    found = {span["name"]: span["cat"] for span in recording.stop().spans()}
    assert found == {text.split("#")[0]: cat for text, cat in categories.items()}


@pytest.mark.parametrize(
    ("flag", "listening", "reason"),
    [
        ("-DREORDERED", False, "in a way that ebprof does not know"),
        ("-DREORDERED", True, "a layout that ebprof does not know"),
        ("-s", False, "is stripped"),
    ],
)
def test_an_unknown_version_is_unavailable(start, record, flag, listening, reason):
    target = start(host_of(flag))
    if listening:
        target.ask("open")
    recording = record("--pid", target.pid, *ONLY)
    assert target.ask("event") == ("1" if listening else "-1")
    source = recording.stop().source("traceme")
    assert source["status"] == "unavailable" and reason in source["reason"]
    assert not recording.spans()
    assert target.finish() == 0


def test_a_container_has_the_hosts_ids_and_clock(start, record):
    outer = start("unshare", "--pid", "--time", "--boottime=9000", "--fork", host_of())
    pid = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
    recording = record("--pid", pid, *ONLY)
    outer.ask("inside")
    (span,) = recording.stop().spans(name="inside")
    assert span["pid"] == pid and span["tid"] in {t["tid"] for t in recording.report["threads"]}


def test_a_second_ebprof_listens_and_then_takes_over(start, record):
    target = start(host_of())
    first, second = (record("--pid", target.pid, *ONLY) for _ in range(2))
    target.ask("both")
    first.stop()
    wait_until(lambda: "loading the agent" in read_line(second.process.stderr))
    wait_until(lambda: target.ask("gate") == "2")
    target.ask("second")
    second.stop()
    assert (first.count("both"), second.count("both"), second.count("second")) == (1, 1, 1)
    assert second.source("traceme")["status"] == "partial"


def test_a_linked_library_is_left_alone_until_it_is_initialized(record):
    recording = record(*ONLY, "--", host_of("-DSLOW"), "await", "first").wait()
    assert recording.count("first") == 1


def test_a_program_that_runs_itself_anew_is_followed_and_heard_once(start, record):
    target = start(host_of())
    recording = record("--pid", target.pid, *ONLY)
    for _ in range(2):
        for command in ("await", "profile", "await", "event"):
            target.ask(command)
        assert target.ask("exec") == "ready"
    assert recording.stop().count("event") == 2


def test_the_gate_closes_while_ebprof_is_stopped(start, record):
    target = start(host_of())
    recording = record("--pid", target.pid, *ONLY)
    assert target.ask("before") == "2"
    recording.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: target.ask("gate") == "-1")
    recording.process.send_signal(signal.SIGCONT)
    source = recording.stop().source("traceme")
    assert source["status"] == "partial" and "suspended" in source["reason"]
    assert recording.count("before") == 1


def test_a_target_that_was_stopped_when_ebprof_died_closes_its_gate(start, record):
    target = start(host_of())
    recording = record("--pid", target.pid, *ONLY)
    assert target.ask("before") == "2"
    os.kill(target.pid, signal.SIGSTOP)
    recording.kill()
    os.kill(target.pid, signal.SIGCONT)
    wait_until(lambda: target.ask("gate") == "-1")
    assert target.finish() == 0


def test_a_kept_capture_opens():
    """Two steps of TensorFlow and three split activities, one heard while its profiler ran."""
    result = report(ROOT / "tests/data/format-1-traceme.ebprof")
    counts = {(op["cat"], op["name"]): op["count"] for op in result["ops"]}
    assert counts["step", "train"] == counts["cpu_op", "Conv2D:Conv2D"] == 2
    assert counts["user_annotation", "halves"] == 3


def test_other_programs_pay_nothing(start, record):
    target = start("sh", "-c", "echo ready; read line")
    recording = record("--pid", target.pid).stop()
    assert "traceme" not in recording.stderr
    assert "traceme" not in [source["name"] for source in recording.report["sources"]]
