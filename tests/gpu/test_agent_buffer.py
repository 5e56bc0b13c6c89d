"""The target can write anything in the agent's buffer, and ebprof reads it as root."""

import builds
import pytest
import simulated
from harness import ROOT


def meddler(jobs):
    job = jobs(make=simulated.traceable_job)
    flags = ["-D_GNU_SOURCE", f"-I{ROOT}", "-shared", "-fPIC"]
    job.do(f"load {builds.program('agent_buffer.c', *flags)}")
    return job


def test_a_flood_of_warnings_is_cut_short(jobs, trace):
    job = meddler(jobs)
    recording = trace(job)
    job.do("call send_warnings 2000", "launch work 3", "sync")
    recording.stop()
    assert recording.stderr.count("remark ") == 16
    assert "\033" not in recording.stderr + recording.summary
    assert len(recording.spans("kernel")) == 3


def test_a_flood_of_notes_hides_no_loss_in_another_process(jobs, trace):
    job, other = meddler(jobs), meddler(jobs)
    recording = trace(job, "--pid", other.pid)
    job.do("call send_notes 100")
    assert job.finish() == 0
    other.kill()
    source = recording.wait().source("cupti")
    assert source["status"] == "partial"
    assert f"process {other.pid} could not send its last events" in source["reason"]


@pytest.mark.parametrize("command", ["send_noise 20000", "fill_ring 255", "fill_ring 1"])
def test_nonsense_spoils_nothing_of_another_process(jobs, trace, command):
    job, other = meddler(jobs), meddler(jobs)
    recording = trace(job, "--pid", other.pid)
    job.do(f"call {command}")
    other.do("launch work 3", "sync")
    recording.stop()
    assert len(recording.spans("kernel", "work")) == 3
