"""Kernels and copies through CUPTI, against CUDA events."""

import random
import re
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

from harness import wait_until
from rig import is_close
from workload import (
    LARGE,
    SMALL,
    SPIN,
    SPIN_NS,
    agent_threads,
    any_program,
    ask,
    assert_whole,
    extent_ns,
    older_cupti,
    record_activity,
)


def record_command(rig, program, command, count, *options):
    target = rig.start_program(program)
    recording = record_activity(rig, target, options=options)
    by_events = ask(target, command, count)
    recording.stop()
    assert target.finish() == 0
    assert_whole(recording, "cupti")
    return recording, by_events


def check_kernels(rig, recording, count, by_events):
    kernels = recording.spans("kernel")
    assert [kernel["name"] for kernel in kernels] == [SPIN] * count
    durations = sorted(round(kernel["dur"] * 1000) for kernel in kernels)
    rig.fact(f"{count} kernels of {durations[0]} to {durations[-1]} ns")
    rig.fact(f"first to last: {extent_ns(kernels)} ns; by events: {by_events} ns")
    assert is_close(durations[count // 2], SPIN_NS, 0.05)
    assert extent_ns(kernels) <= by_events * 1.01
    rig.assert_timing(is_close(extent_ns(kernels), by_events, 0.05))
    return kernels


def test_kernels_through_the_driver(rig):
    recording, by_events = record_command(rig, "driver", "kernels", 200)
    kernels = check_kernels(rig, recording, 200, by_events)
    assert len({kernel["args"]["correlation"] for kernel in kernels}) == 200
    rig.fact(f"a kernel: {kernels[0]}")
    rig.fact(f"GPUs: {recording.report['gpus']}")
    assert recording.report["gpus"][0]["name"] in rig.machine.gpus


def test_kernels_through_a_stripped_runtime(rig):
    recording, by_events = record_command(rig, "stripped", "extended", 200)
    check_kernels(rig, recording, 200, by_events)


def test_the_cupti_of_cuda_12(rig):
    recording, by_events = record_command(rig, "driver", "kernels", 200, *older_cupti(rig))
    check_kernels(rig, recording, 200, by_events)


def test_a_graph_that_was_made_earlier(rig):
    recording, by_events = record_command(rig, any_program(rig), "graph", 60)
    kernels = check_kernels(rig, recording, 180, by_events)
    assert len({kernel["args"]["correlation"] for kernel in kernels}) == 60
    assert all("graph" in kernel["args"] for kernel in kernels)


def test_kernels_follow_their_launches(rig):
    """On an idle GPU a kernel starts within microseconds, so this shows an error in the clock."""
    target = rig.start_program(any_program(rig))
    recording = record_activity(rig, target, "cuda")
    for _ in range(20):
        ask(target, "kernels", 1)
        time.sleep(0.05)
    recording.stop()
    calls = recording.spans("cuda_runtime") + recording.spans("cuda_driver")
    launches = [call for call in calls if "LaunchKernel" in call["name"]]
    launched = {call["args"].get("correlation"): call["ts"] for call in launches}
    kernels = recording.spans("kernel")
    assert len(kernels) == len(launches) == 20
    delays = sorted(kernel["ts"] - launched[kernel["args"]["correlation"]] for kernel in kernels)
    rig.fact(f"from launch to start, in us: {[round(delay, 1) for delay in delays]}")
    assert delays[0] > 0
    rig.assert_timing(delays[10] < 200)


def test_copies_and_memsets(rig):
    expected = {
        "pinned": ("Memcpy HtoD (Pinned -> Device)", SMALL),
        "pageable": ("Memcpy HtoD (Pageable -> Device)", SMALL),
        "back": ("Memcpy DtoH (Device -> Pinned)", SMALL),
        "within": ("Memcpy DtoD (Device -> Device)", LARGE),
        "memsets": ("Memset (Device)", LARGE),
    }
    target = rig.start_program(any_program(rig))
    recording = record_activity(rig, target)
    by_events = {command: ask(target, command, 40) for command in expected}
    work = recording.stop().spans("gpu_memcpy") + recording.spans("gpu_memset")
    rig.fact(f"seen: {sorted({span['name'] for span in work + recording.spans('kernel')})}")
    for command, (name, size) in expected.items():
        spans = [span for span in work if span["name"] == name]
        assert [span["args"]["bytes"] for span in spans] == [size] * 40
        rig.fact(f"{command}: {extent_ns(spans)} ns; by events: {by_events[command]} ns")
        rig.assert_timing(is_close(extent_ns(spans), by_events[command], 0.15, 1_000_000))
    assert_whole(recording, "cupti")


def test_peer_copies(rig):
    rig.need_gpus(2)
    recording, _ = record_command(rig, any_program(rig), "peer", 10)
    copies = [(span["name"], span["args"]["bytes"]) for span in recording.spans("gpu_memcpy")]
    rig.fact(f"copies: {set(copies)}")
    # Without peer access, the driver may send each through the host, in two halves.
    assert sum(size for _, size in copies) in (10 * SMALL, 20 * SMALL)


def test_the_speed_after_a_stop(rig):
    target = rig.start_program(any_program(rig))

    def launch_ns():
        return min(ask(target, "launches", 10_000) for _ in range(7))

    before = launch_ns()
    recording = record_activity(rig, target)
    during = ask(target, "launches", 5_000)
    recording.stop()
    wait_until(lambda: ask(target, "launches", 10) and not agent_threads(target))
    after = launch_ns()
    rig.fact(f"a launch takes {before} ns before, {during} during and {after} after")
    assert "stays attached" not in recording.stderr
    rig.assert_timing(after <= 1.1 * before)


def test_an_idle_target(rig):
    target = rig.start_program(any_program(rig))
    for _ in range(2):
        began = time.monotonic()
        recording = record_activity(rig, target)
        ready = time.monotonic()
        recording.stop()
        rig.fact(f"{ready - began:.2f} s to start, {time.monotonic() - ready:.2f} s to stop")
        assert not recording.spans("kernel")
        assert_whole(recording, "cupti")
    ask(target, "graph", 5)
    assert target.finish() == 0


def test_repeated_attaches_and_kills(rig):
    target = rig.start_program(any_program(rig))
    ask(target, "busy", 1)
    enough = time.monotonic() + 30
    for attach in range(8):
        # CUPTI can take many seconds to start on a busy GPU.
        if attach > 3 and time.monotonic() > enough:
            break
        recording = record_activity(rig, target)
        time.sleep(random.uniform(0.1, 0.3))
        if attach % 3 == 2:
            recording.kill()
            wait_until(lambda: not agent_threads(target))
        else:
            assert {kernel["name"] for kernel in recording.stop().spans("kernel")} == {SPIN}
            assert_whole(recording, "cupti")
    assert ask(target, "busy", 0) > 0
    ask(target, "graph", 5)
    assert target.finish() == 0


def test_a_launched_command(rig):
    """The agent comes, and CUPTI starts, while the program is making its context."""
    rig.need_agent()
    command = ["--gpu", "--sources", "cupti", "--", *rig.program(any_program(rig))]
    recording = rig.record(*command, stdin=subprocess.PIPE, env=rig.environment())
    target = SimpleNamespace(pid=int(re.search(r"\(pid (\d+)\)", recording.stderr)[1]))
    maps = Path(f"/proc/{target.pid}/maps")
    with recording.process.stdin as commands:
        # The agent has a second thread while it starts.
        wait_until(lambda: "libcupti" in maps.read_text() and len(agent_threads(target)) == 1)
        commands.write(b"kernels 30\n")
    recording.process.stdin = None
    kernels = recording.wait().spans("kernel")
    rig.fact(f"{len(kernels)} kernels; {recording.source('cupti')}")
    assert [kernel["name"] for kernel in kernels[-30:]] == [SPIN] * 30


def test_a_target_that_exits_meanwhile(rig):
    target = rig.start_program(any_program(rig))
    recording = record_activity(rig, target)
    ask(target, "kernels", 10)
    assert target.finish() == 0
    assert len(recording.wait().spans("kernel")) == 10
