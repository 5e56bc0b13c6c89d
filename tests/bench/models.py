"""What the default capture costs a real model, beside its framework's own profiler."""

import contextlib
import os
import time
from statistics import mean

import environments
import measure
from harness import Target
from throughput import with_margin

# Each has the name of a span that comes once in an inference.
MODELS = {
    "pytorch": ("PyTorch", "resnet18_torch.py", "aten::adaptive_avg_pool2d"),
    "onnxruntime": ("ONNX Runtime", "resnet18_onnx.py", "model_run"),
}
# Of inferences. The machine's speed drifts, so the two sides of a comparison swap this often.
TURN = 2
# Otherwise an inference takes from none to thousands of page faults, by the luck of the heap.
STEADY_HEAP = {"MALLOC_TRIM_THRESHOLD_": str(1 << 30), "MALLOC_MMAP_THRESHOLD_": str(1 << 25)}


@contextlib.contextmanager
def running(environment, program):
    command = environments.python(environment), environments.PROGRAMS / program
    job = Target(*command, env=os.environ | STEADY_HEAP)
    try:
        yield job
    finally:
        job.kill()


def seconds(job, command):
    return float(job.ask(f"{command} {TURN}"))


def slowdown(first, second, turns):
    """The share by which the first takes longer, when they take turns."""
    times = [(first(), second(), second(), first()) for _ in range(turns // 2)]
    return sum(a + d for a, _, _, d in times) / sum(b + c for _, b, c, _ in times) - 1


def both_ways(compare, twins, rounds):
    """One of two equal processes can be the faster throughout, so each takes each side."""
    return with_margin([(compare(*twins) + compare(*twins[::-1])) / 2 for _ in range(rounds)])


def costs(name, rounds, turns):
    """Seconds an inference, the collector's share of a CPU, and the slowdowns by ebprof, by the
    framework's own profiler and by nothing."""
    _, program, span = MODELS[name]
    collector = []

    def against(command):
        return lambda one, other: slowdown(
            lambda: seconds(one, command), lambda: seconds(other, "run"), turns
        )

    def recorded(one, other):
        with measure.attached(one, "--format", "none") as recording:
            pid = recording.process.pid
            began, used = time.monotonic(), measure.cpu_seconds(pid)
            share = against("run")(one, other)
            collector.append((measure.cpu_seconds(pid) - used) / (time.monotonic() - began))
            count = recording.stop().count(span)
        assert count == TURN * turns, f"{count} of {TURN * turns} inferences were recorded"
        return share

    with running(name, program) as one, running(name, program) as other:
        for job in (one, other):
            os.sched_setaffinity(job.pid, {max(os.sched_getaffinity(0))})
            seconds(job, "profiled")
        each = min(seconds(one, "run") for _ in range(turns)) / TURN
        comparisons = (recorded, against("profiled"), against("run"))
        slowdowns = [both_ways(compare, (one, other), rounds) for compare in comparisons]
    return each, mean(collector), slowdowns


def time_start_on_tensorflow():
    """Seconds from the command to `recording`, on a job that ebprof has not entered before."""
    with running("tensorflow", "tensorflow_job.py") as job:
        began = time.monotonic()
        with measure.attached(job, "--format", "none") as recording:
            taken = time.monotonic() - began
            job.ask("train 1")
            source = recording.stop().source("traceme")
    assert source["status"] == "ok" and source["events"], source
    return taken
