"""What programs/workload.h does, for the checks that share it."""

from pathlib import Path

from harness import BUILD
from machine import lines_of

PROGRAMS = {
    "driver": ("workload_driver.c", "-D_GNU_SOURCE", "-pthread", "-lcuda"),
    "shared": ("workload_runtime.cu", "-cudart=shared"),
    "static": ("workload_runtime.cu", "-cudart=static"),
    "stripped": ("workload_runtime.cu", "-cudart=static", "-Xlinker=-s"),
}
SPIN, SPIN_NS = "spin(unsigned long)", 1_000_000
SMALL, LARGE = 16 << 20, 256 << 20


def ask(target, command, count=0):
    answer = target.ask(f"{command} {count}")
    assert answer, f"the target ended during '{command}'"
    return int(answer)


def any_program(rig):
    """The runtime is the usual way in, but ours needs a recent driver."""
    return "driver" if rig.machine.why_no_runtime else "shared"


def assert_whole(recording, name):
    source = recording.source(name)
    assert source["status"] == "ok" and not source["lost"], source


def record_activity(rig, target, *more_sources, options=()):
    """The further sources are left out where BPF is refused."""
    rig.need_agent()
    sources = ["cupti", *([] if rig.machine.why_no_uprobes else more_sources)]
    return rig.record("--pid", target.pid, "--gpu", "--sources", ",".join(sources), *options)


def older_cupti(rig):
    """The options for it. Many jobs bring CUDA 12 to a driver for 13."""
    rig.need(rig.machine.cuda_version >= 13000, "on this driver, the other checks use it")
    return "--cupti", BUILD / "cuda12"


def extent_ns(spans):
    start, end = min(s["ts"] for s in spans), max(s["ts"] + s["dur"] for s in spans)
    return round((end - start) * 1000)


def agent_threads(target):
    names = Path(f"/proc/{target.pid}/task").glob("*/comm")
    return [name for name in names if lines_of(name, "ebprof")]
