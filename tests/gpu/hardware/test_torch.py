"""A real framework, with its own libcupti and its own profiler."""

import collections
import json
import time

from harness import wait_until
from rig import is_close
from workload import agent_threads, assert_whole, record_activity

STEPS = 10


def ask(job, command, count=0):
    answer = job.ask(f"{command} {count}")
    assert answer, f"the job ended during '{command}'"
    return json.loads(answer)


def start_job(rig):
    job = rig.start_torch("torch_job.py")
    rig.fact(f"PyTorch {ask(job, 'version')}")
    return job


def by_pytorch(job):
    ask(job, "start_profiler")
    ask(job, "steps", STEPS)
    return ask(job, "stop_profiler")


def by_ebprof(rig, job):
    recording = record_activity(rig, job)
    ask(job, "steps", STEPS)
    work = recording.stop().spans("kernel") + recording.spans("gpu_memcpy")
    wait_until(lambda: ask(job, "steps", 1) or not agent_threads(job))
    return recording, [(span["cat"], span["name"], span["dur"]) for span in work]


def counts(work):
    """Two demanglers may differ in spaces, and in giving a template's return type."""
    names = [name[len("void ") :] if name.startswith("void ") else name for _, name, _ in work]
    return collections.Counter(name.replace(" ", "")[:60] for name in names)


def kernel_time(work):
    return sum(duration for category, _, duration in work if category == "kernel")


def test_it_agrees_with_pytorchs_profiler_which_works_afterwards(rig):
    job = start_job(rig)
    recording, ours = by_ebprof(rig, job)
    theirs = by_pytorch(job)
    rig.fact(f"ebprof: {len(ours)} events, kernels take {kernel_time(ours):.0f} us")
    rig.fact(f"PyTorch: {len(theirs)} events, kernels take {kernel_time(theirs):.0f} us")
    only_ours, only_theirs = counts(ours) - counts(theirs), counts(theirs) - counts(ours)
    assert theirs and not only_ours and not only_theirs
    assert is_close(kernel_time(ours), kernel_time(theirs), 0.15)
    assert_whole(recording, "cupti")
    assert job.finish() == 0


def test_attaches_while_it_trains(rig):
    """The GPU's queue is deep, and the backward pass launches from a thread of its own."""
    job = start_job(rig)
    job.tell("train 0")
    for _ in range(3):
        recording = record_activity(rig, job)
        time.sleep(0.5)
        kernels = recording.stop().spans("kernel")
        rig.fact(f"{len(kernels)} kernels; {recording.source('cupti')}")
        assert kernels
        assert_whole(recording, "cupti")
    assert ask(job, "version") > 0, "the first answer is how many steps it made"
    assert job.read() and job.finish() == 0


def test_it_yields_to_pytorchs_profiler(rig):
    rig.need_agent()
    job = start_job(rig)
    ask(job, "start_profiler")
    ask(job, "steps", STEPS)
    recording = rig.record("--pid", job.pid, "--gpu", "--sources", "cupti,nvml")
    ask(job, "steps", STEPS)
    source = recording.stop().source("cupti")
    rig.fact(f"while PyTorch profiles: {source}")
    ask(job, "steps", STEPS)
    disturbed, alone = counts(ask(job, "stop_profiler")), counts(by_pytorch(job))
    assert alone and disturbed == {name: 3 * count for name, count in alone.items()}
    assert source["status"] != "ok" or recording.spans("kernel")

    # PyTorch may keep CUPTI after it stops. Then ebprof must say so, and not report an idle GPU.
    recording, ours = by_ebprof(rig, job)
    rig.fact(f"afterwards: {recording.source('cupti')}")
    assert recording.source("cupti")["status"] != "ok" or counts(ours) == alone
    assert counts(by_pytorch(job)) == alone
    assert job.finish() == 0


def test_pytorchs_profiler_starts_during_a_recording(rig):
    """It may be refused CUPTI for good, as docs/gpu-activity.md warns, but the job must live."""
    undisturbed = start_job(rig)
    expected = len(by_pytorch(undisturbed))
    assert expected and undisturbed.finish() == 0
    job = start_job(rig)
    recording = record_activity(rig, job)
    ask(job, "steps", STEPS)
    meanwhile = by_pytorch(job)
    source = recording.stop().source("cupti")
    ours = len(recording.spans("kernel") + recording.spans("gpu_memcpy"))
    wait_until(lambda: ask(job, "steps", 1) or not agent_threads(job))
    afterwards = by_pytorch(job)
    rig.fact(f"PyTorch saw {len(meanwhile)} events meanwhile, and {len(afterwards)} afterwards")
    rig.fact(f"ebprof saw {ours}: {source}")
    assert job.finish() == 0
    assert len(afterwards) == expected or not (meanwhile or afterwards)
    assert source["status"] != "ok" or ours == 2 * expected


def test_calls_and_ranges(rig):
    rig.need_uprobes()
    job = start_job(rig)
    recording = rig.record("--pid", job.pid)
    ask(job, "steps", STEPS)
    recording.stop()
    rig.fact(recording.summary.replace("\n", "\n    "))
    calls = recording.spans("cuda_runtime") + recording.spans("cuda_driver")
    launches = [call for call in calls if "Launch" in call["name"]]
    names = collections.Counter(str(call["args"].get("kernel"))[:40] for call in launches)
    rig.fact(f"kernels: {dict(names)}")
    assert len(launches) == sum(category == "kernel" for category, _, _ in by_pytorch(job))
    assert len(recording.spans("nvtx", "train step")) == STEPS
    assert job.finish() == 0
