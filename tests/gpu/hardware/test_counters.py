"""--gpu-counters, against work of a known length and size. Nothing else may be using the GPU."""

import time

from harness import wait_until
from machine import attempt
from rig import is_close
from workload import LARGE, SMALL, agent_threads, any_program, ask, assert_whole, older_cupti

# What is said of a host that cannot sample, as opposed to a fault of ours.
HOST_CANNOT = ["ERR_NVGPUCTRPERM", "were held by", "MIG", "virtual GPU", "confidential", "too old"]
# Samples reach CUPTI some time after they are taken.
SETTLING_SECONDS = 0.5


def start(rig, target, counters="default", *options):
    rig.need_agent()
    arguments = ["--sources", "cupti", "--gpu-counters", counters, *options]
    recording = rig.record("--pid", target.pid, *arguments)
    time.sleep(SETTLING_SECONDS)
    return recording


def need_counters(rig, recording):
    reason = recording.source("cupti")["reason"] or ""
    rig.need(not any(words in reason for words in HOST_CANNOT), reason)


def finish(rig, recording, worked_before=False):
    """Returns each counter's row, with its figures, by name."""
    time.sleep(SETTLING_SECONDS)
    source = recording.stop().source("cupti")
    if not worked_before:
        need_counters(rig, recording)
    rig.fact(f"source: {source}")
    rows = recording.report["gpu_counters"] or []
    counters = {row["name"]: {**recording.counters(row["counter"])[0], **row} for row in rows}
    for name, counter in counters.items():
        figures = ", ".join(f"{key} {counter[key]}" for key in ("mean", "max", "total", "samples"))
        rig.fact(f"{name}: {figures}")
    assert_whole(recording, "cupti")
    assert min(row["measured_ns"] for row in rows) > 0.7 * recording.report["duration_ns"]
    return counters


def busy_ns(counters):
    return round(counters["SM active"]["mean"] / 100 * counters["SM active"]["measured_ns"])


def check_sm_activity(rig, program, *options):
    target = rig.start_program(program)
    recording = start(rig, target, "default", *options)
    by_events = ask(target, "fill", 600)
    counters = finish(rig, recording)
    rig.fact(f"active for {busy_ns(counters)} ns; by events: {by_events} ns")
    assert is_close(busy_ns(counters), 600e6, 0.15)
    rig.assert_timing(is_close(busy_ns(counters), by_events, 0.15))
    assert 80 < counters["SM active"]["max"] < 102
    assert target.finish() == 0


def test_sm_activity_agrees_with_events(rig):
    check_sm_activity(rig, any_program(rig))


def test_bytes_have_the_right_direction_and_unit(rig):
    """On the link, headers add to what was copied, and acknowledgements go the other way."""
    target = rig.start_program(any_program(rig))
    recording = start(rig, target, "dram,pcie")
    ask(target, "pinned", 200)
    ask(target, "memsets", 100)
    total = {name: counter["total"] for name, counter in finish(rig, recording).items()}
    assert is_close(total["DRAM write"], 200 * SMALL + 100 * LARGE, 0.25)
    assert total["DRAM read"] < total["DRAM write"] / 2
    assert 0.9 < total["PCIe to device"] / (200 * SMALL) < 1.5
    assert total["PCIe from device"] < total["PCIe to device"] / 2


def check_alignment(rig, target):
    recording = start(rig, target, "sm", "--gpu", "--counter-interval", "1ms")
    ask(target, "fill", 100)
    name = finish(rig, recording)["SM active"]["counter"]
    samples = [e for e in recording.events if e["ph"] == "C" and e["name"].startswith(name)]
    busy = [e["ts"] for e in samples if any(value and value > 20 for value in e["args"].values())]
    kernels = recording.spans("kernel")
    assert len(kernels) == 100 and busy
    rise, fall = min(busy) - kernels[0]["ts"], max(busy) - kernels[-1]["ts"]
    rig.fact(f"the first and last busy samples start {rise:.0f} and {fall:.0f} us after a kernel")
    assert abs(rise) < 2500 and abs(fall) < 2500


def test_samples_line_up_with_kernels(rig):
    """Twice, since --gpu finalizes the CUPTI whose profiler the counters initialised."""
    target = rig.start_program(any_program(rig))
    for _ in range(2):
        check_alignment(rig, target)
        wait_until(lambda: not agent_threads(target))
        ask(target, "kernels", 20)
    assert target.finish() == 0


def test_the_cupti_of_cuda_12(rig):
    check_sm_activity(rig, "driver", *older_cupti(rig))


def clocks():
    found, answer = attempt("nvidia-smi", "--query-gpu=clocks.sm", "--format=csv,noheader")
    return answer.replace("\n", ", ") if found else "an unknown clock"


def test_they_are_given_back_after_a_kill(rig):
    target = rig.start_program(any_program(rig))

    def speed(when):
        launch_ns = min(ask(target, "launches", 5_000) for _ in range(7))
        rig.fact(f"{when}: a launch takes {launch_ns} ns, at {clocks()}")
        return launch_ns

    before = speed("before")
    finish(rig, start(rig, target, "sm"))
    recording = start(rig, target)
    speed("while sampling")
    recording.kill()
    wait_until(lambda: not agent_threads(target))
    after = speed("after")
    for user in (rig.start_program(any_program(rig)), target):
        recording = start(rig, user, "sm")
        ask(user, "fill", 200)
        assert is_close(busy_ns(finish(rig, recording, worked_before=True)), 200e6, 0.2)
        assert user.finish() == 0
    rig.assert_timing(after <= 1.1 * before)


def test_a_target_that_exits_while_it_is_sampled(rig):
    target = rig.start_program(any_program(rig))
    recording = start(rig, target, "sm")
    ask(target, "fill", 200)
    time.sleep(SETTLING_SECONDS)
    assert target.finish() == 0
    need_counters(rig, recording.wait())
    assert recording.report["gpu_counters"][0]["samples"] > 20
