"""The verdict on jobs whose bottleneck is known."""

from workload import any_program, ask, record_activity


def check(rig, command, count, wanted, traced=True):
    """The job has no steps and is idle around its command, so idleness is left out."""
    rig.need_uprobes()
    target = rig.start_program(any_program(rig))
    if traced:
        recording = record_activity(rig, target, "cuda", "sched")
    else:
        recording = rig.record("--pid", target.pid, "--sources", "cuda,sched")
    ask(target, command, count)
    verdict = recording.stop().report["verdict"]
    rig.fact(f"verdict: {verdict}")
    shares = {other["name"]: other["share"] for other in verdict["others"]}
    shares[verdict["primary"]] = verdict["share"]
    shares.pop("idle", None)
    assert shares.get(wanted, 0) > 0
    rig.assert_timing(shares[wanted] > sum(shares.values()) / 2)


def test_long_kernels(rig):
    check(rig, "kernels", 300, "gpu_compute")


def test_long_kernels_by_the_calls_alone(rig):
    check(rig, "kernels", 300, "gpu_compute", traced=False)


def test_more_kernels_than_the_queue_holds(rig):
    check(rig, "kernels", 1500, "gpu_compute")


def test_pageable_copies(rig):
    check(rig, "pageable", 100, "pcie_transfer")


def test_empty_kernels(rig):
    check(rig, "launches", 20_000, "gpu_launch")
