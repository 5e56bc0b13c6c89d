"""The source traceme on a stand-in, for what no wheel does. tests/frameworks has the real thing."""

import pytest
from harness import build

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
    f"cut#a=1,b={'1' * 5000},c=3#": ("cut", {"a": 1}),
}


def host_of(*flags):
    library = build(
        "traceme_stand_in.cc", "-std=c++17", "-shared", "-fPIC", *flags, name="libjax_common.so"
    )
    return build("traceme_stand_in.cc", "-std=c++17", "-DHOST", str(library))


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


def test_other_programs_pay_nothing(start, record):
    target = start("sh", "-c", "echo ready; read line")
    recording = record("--pid", target.pid).stop()
    assert "traceme" not in recording.stderr
    assert "traceme" not in [source["name"] for source in recording.report["sources"]]
