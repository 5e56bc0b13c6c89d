"""--python-calls on each release of CPython, also embedded in a C program."""

import os
from inspect import signature

import pytest
import pythons
import test_python_calls
import test_python_calls_safety
from harness import build
from python_calling import OPTIONS, calls

session = test_python_calls.session
globals().update(
    (name, test)
    for module in (test_python_calls, test_python_calls_safety)
    for name, test in vars(module).items()
    if name.startswith("test_")
    and {"release", "releases", "session"} & set(signature(test).parameters)
)


@pytest.fixture(scope="module", params=pythons.VERSIONS)
def release(request):
    return request.param


@pytest.fixture
def releases():
    return pythons.VERSIONS


def start_host(start, release):
    prefix = pythons.prefix(release)
    environment = {**os.environ, "PYTHONHOME": str(prefix)}
    library = prefix / f"lib/libpython{release}.so"
    return start(build("python_host.c", "-ldl"), library, env=environment)


def test_an_embedded_python_may_start_late_and_twice(start, record, release):
    target = start_host(start, release)
    recording = record("--pid", target.pid, *OPTIONS)
    for command in [
        "initialize",
        "call_when_hooked",
        "lasting_thread",
        "finalize_as_one_waits",
    ] * 2:
        assert target.ask(command) == "done"
    assert target.finish() == 0
    threads = [span["tid"] == target.pid for span in calls(recording.wait(), "called")]
    assert sorted(threads) == [False, False, True, True]
    assert "first calls are missing" in recording.source("python")["reason"]


def test_a_brief_c_thread_is_recorded_or_said_to_be_missing(start, record, release):
    target = start_host(start, release)
    assert target.ask("initialize") == "done"
    recording = record("--pid", target.pid, *OPTIONS)
    for command in ["brief_thread"] * 5 + ["call_when_hooked"]:
        assert target.ask(command) == "done"
    if len(calls(recording.stop(), "called")) < 6:
        assert release in ("3.10", "3.11") and "C code" in recording.source("python")["reason"]


def test_finalizing_waits_for_a_thread_that_is_entering(start, record, release):
    target = start_host(start, release)
    assert target.ask("initialize") == "done"
    recording = record("--pid", target.pid, *OPTIONS)
    for command in ["call_when_hooked", "finalize_as_one_enters", "initialize", "call_when_hooked"]:
        assert target.ask(command) == "done"
    assert target.finish() == 0
    assert len(calls(recording.wait(), "called")) == 2
