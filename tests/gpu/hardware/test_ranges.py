"""NVTX in a program that made its first call before ebprof came."""

from workload import SPIN_NS, any_program, ask, assert_whole, record_activity


def test_ranges_have_their_names(rig):
    rig.need_uprobes()
    target = rig.start_program(any_program(rig))
    recording = rig.record("--pid", target.pid, "--sources", "nvtx")
    ask(target, "ranges", 20)
    ranges = recording.stop().spans("nvtx")
    assert [span["name"] for span in ranges] == ["one kernel"] * 20
    assert min(span["dur"] for span in ranges) > 0.9 * SPIN_NS / 1000
    assert_whole(recording, "nvtx")
    ask(target, "ranges", 1)
    assert target.finish() == 0


def test_each_holds_its_kernel(rig):
    """The range is on the host's clock and the kernel on the GPU's, so this tests both ends."""
    rig.need_uprobes()
    target = rig.start_program(any_program(rig))
    recording = record_activity(rig, target, "nvtx")
    ask(target, "ranges", 20)
    ranges, kernels = recording.stop().spans("nvtx"), recording.spans("kernel")
    assert len(ranges) == len(kernels) == 20
    before = [round(k["ts"] - r["ts"], 1) for r, k in zip(ranges, kernels)]
    after = [round(r["ts"] + r["dur"] - k["ts"] - k["dur"], 1) for r, k in zip(ranges, kernels)]
    rig.fact(f"us to spare before: {before}")
    rig.fact(f"and after: {after}")
    assert min(before) > -10 and min(after) > -10
