"""CUDA calls, from outside. Only a real driver has the handles that hide kernels' names."""

import collections

from workload import SMALL, SPIN, ask, assert_whole


def record_calls(rig, program):
    rig.need_uprobes()
    target = rig.start_program(program)
    recording = rig.record("--pid", target.pid, "--sources", "cuda")
    for command, count in [("kernels", 7), ("extended", 5), ("graph", 3), ("pinned", 4)]:
        ask(target, command, count)
    assert ask(target, "allocate", 12345678) == 0
    error = ask(target, "invalid")
    recording.stop()
    assert target.finish() == 0
    calls = recording.spans("cuda_runtime") + recording.spans("cuda_driver")
    rig.fact(f"calls: {dict(collections.Counter(call['name'] for call in calls))}")
    rig.fact(f"source: {recording.source('cuda')}")
    return recording, calls, error


def named(calls, part):
    return [call["args"] for call in calls if part in call["name"]]


def check_calls(rig, program, results_are_known=True):
    recording, calls, error = record_calls(rig, program)
    launches = named(calls, "LaunchKernel")
    good = [launch for launch in launches if launch["result"] == 0]
    names = collections.Counter(launch.get("kernel") for launch in good)
    rig.fact(f"kernels: {dict(names)}")
    assert [(launch["grid"], launch["block"]) for launch in good] == [("8,2,1", "64,1,1")] * 12
    if results_are_known:
        assert [launch["result"] for launch in launches if launch["result"]] == [error]
    assert len(named(calls, "GraphLaunch")) == 3
    assert len(named(calls, "StreamSynchronize")) == 4
    copies = [(copy["bytes"], copy["direction"]) for copy in named(calls, "Memcpy")]
    assert copies == [(SMALL, "HtoD")] * 4
    assert [call["bytes"] for call in named(calls, "lloc")] == [12345678]
    return recording, names


def test_the_driver(rig):
    recording, names = check_calls(rig, "driver")
    assert_whole(recording, "cuda")
    # A function that was looked up before ebprof came may have no name, but never a wrong one.
    assert set(names) <= {SPIN, None}


def test_a_shared_runtime(rig):
    recording, names = check_calls(rig, "shared")
    assert names == {SPIN: 12}
    assert_whole(recording, "cuda")


def test_a_static_runtime(rig):
    recording, names = check_calls(rig, "static")
    assert names == {SPIN: 12}
    assert_whole(recording, "cuda")


def test_a_stripped_runtime(rig):
    """Only the driver's calls can be seen, and the runtime keeps an invalid launch to itself."""
    _, names = check_calls(rig, "stripped", results_are_known=False)
    assert set(names) <= {SPIN, None}
