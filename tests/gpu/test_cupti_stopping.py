"""--gpu leaves the job as it was. The stand-in aborts the job if a rule is broken on the way."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import EBPROF, PATIENCE, wait_until
from tracing import assert_refused, assert_whole, kernel_names, warnings

OWN_PROFILER = ["call sim_profiler_register", "call sim_profiler_start"]
# The first is watched through its callbacks, and the second through its list of kinds.
BOTH_WAYS = ["12.9", "13.5"]


@pytest.mark.parametrize("version", ["12.9", "13.0", "13.5"])
def test_an_idle_job_is_not_waited_for_and_detaches_later(jobs, trace, version):
    job = jobs(version)
    job.do("graph", "sync")
    assert_whole(trace(job).stop())
    wait_until(lambda: not job.agent_threads())
    assert (job.call("sim_cupti_attached"), job.call("sim_cupti_kinds")) == (1, 0)
    job.assert_detaches()


def test_a_cupti_that_saw_no_work_is_not_flushed_and_still_detaches(jobs, trace):
    job = jobs(flush_ms=600_000, unsettled=1)
    assert_whole(trace(job, "--duration", "300ms").wait())
    job.assert_detaches()


def test_an_old_cupti_is_never_finalized(jobs, trace):
    job = jobs("12.1")
    job.do("graph", "sync")
    recording = trace(job).stop()
    job.assert_stays_attached_but_idle()
    assert "older than 12.6" in warnings(recording)
    assert job.finish() == 0


@pytest.mark.parametrize("version", ["12.1", "13.0", "13.5"])
def test_later_recordings_before_and_after_detaching(jobs, trace, version):
    job = jobs(version)
    for name in ("first", "second", "third"):
        recording = trace(job)
        job.do(f"launch {name} 2", "launch common", "sync")
        assert_whole(recording.stop())
        assert kernel_names(recording) == [name, name, "common"]
        if name == "second":
            wait_until(lambda: not job.agent_threads())
            job.do("sleep 30", "launch between", "sync")
            assert job.call("sim_cupti_attached") == (version == "12.1")
    assert job.finish() == 0


def test_no_finalizing_while_a_graph_is_captured(jobs, trace):
    job = jobs()
    recording = trace(job)
    job.do("capture 1")
    recording.stop()
    job.do("sleep 30", "launch node 5")
    assert job.call("sim_cupti_attached")
    job.do("capture 0")
    job.assert_detaches()


def test_no_finalizing_under_a_thread_that_is_held_in_a_call(jobs, trace):
    job = jobs()
    recording = trace(job)
    job.do("stream 1", "capture 1")
    recording.stop()
    job.do("stream 0", "launch long 1 1000000000", "copier", "sleep 100")
    job.do("stream 1", "capture 0", "launch other 5", "rest")
    job.assert_detaches()


def test_no_finalizing_between_launches_on_several_gpus(jobs, trace):
    job = jobs()
    recording = trace(job)
    job.do("launch one", "device 1", "launch two", "sync")
    recording.stop()
    job.do("sleep 30", "device 0", "launch one", "device 1")
    assert job.call("sim_cupti_attached")
    job.assert_detaches()


@pytest.mark.parametrize(
    "work",
    ["_Z22ncclDevKernel_SendRecv24ncclDevKernelArgsStorageILm4096EE", "persistent 1 900000000000"],
    ids=["a receive", "unended"],
)
def test_work_that_may_wait_for_the_job_allows_only_a_wait_for_the_whole_gpu(jobs, trace, work):
    job = jobs()
    recording = trace(job)
    job.do("stream 1", f"launch {work}", "stream 2")
    recording.stop()
    job.do("sleep 30", "steps 2")
    assert job.call("sim_cupti_attached")
    if "nccl" in work:
        job.assert_detaches()


@pytest.mark.slow
def test_a_job_with_no_safe_moment_is_unsubscribed(jobs, trace):
    job = jobs()
    recording = trace(job)
    job.do("capture 1")
    recording.stop()
    wait_until(lambda: job.do("sync") or not job.call("sim_cupti_subscribed"))
    job.assert_stays_attached_but_idle()
    assert job.finish() == 0


def attach_repeatedly(job, trace, times):
    job.do("graph", "busy 3")
    for attempt in range(times):
        recording = trace(job)
        launches = int(job.ask("launches"))
        wait_until(lambda before=launches: int(job.ask("launches")) > before + 10)
        if attempt % 3 == 1:
            time.sleep(random.uniform(0, 0.1))
            recording.kill()
            wait_until(lambda: not job.agent_threads())
        else:
            assert_whole(recording.stop())
            assert set(kernel_names(recording)) == {"busy"}
        if attempt % 2:
            job.do("rest", "sleep 30", "sync", "busy 3")
    job.do("rest")
    wait_until(lambda: job.do("sync") or not job.call("sim_cupti_subscribed"))
    assert job.finish() == 0


def test_busy_threads_through_stops_and_kills(jobs, trace):
    attach_repeatedly(jobs(runtime=1), trace, 3)


@pytest.mark.slow
def test_busy_threads_through_many_stops_and_kills(jobs, trace):
    attach_repeatedly(jobs(runtime=1), trace, 30)


def test_a_killed_ebprof_leaves_nothing_attached(jobs, trace):
    job = jobs()
    trace(job).kill()
    job.do("launch unread 1000")
    job.assert_detaches()


def start_slowly(job, tmp_path):
    command = [EBPROF, "--pid", job.pid, "--gpu", "--sources", "cupti", "-o", tmp_path / "out"]
    ebprof = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    wait_until(lambda: "libcupti" in Path(f"/proc/{job.pid}/maps").read_text())
    job.do("sleep 500")
    return ebprof


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_ebprof_that_ends_while_cupti_starts(jobs, tmp_path, ending):
    job = jobs(start_ms=1500)
    ebprof = start_slowly(job, tmp_path)
    ebprof.send_signal(ending)
    ebprof.wait(PATIENCE)
    wait_until(lambda: not job.agent_threads())
    job.assert_detaches()


def test_a_job_that_exits_while_cupti_starts(jobs, tmp_path):
    job = jobs(start_ms=1500)
    ebprof = start_slowly(job, tmp_path)
    assert job.finish() == 0
    ebprof.wait(PATIENCE)


def test_a_job_that_exits_sends_its_last_work(jobs, trace):
    job = jobs(flush_ms=30)
    recording = trace(job)
    job.do("launch last 10", "sync")
    assert job.finish() == 0
    assert_whole(recording.wait())
    assert kernel_names(recording) == ["last"] * 10


def test_a_job_that_is_killed_may_lack_its_last_work(jobs, trace):
    job = jobs()
    recording = trace(job)
    job.kill()
    assert recording.wait().source("cupti")["status"] == "partial"
    assert "could not send its last events" in recording.stderr


@pytest.mark.slow
def test_a_flush_that_hangs_holds_up_neither_ebprof_nor_the_exit(jobs, trace):
    job = jobs(flush_ms=600_000)
    recording = trace(job)
    job.do("launch one", "sync")
    assert "could not send its last events" in recording.stop().stderr
    assert job.finish() == 0


def test_forked_children_are_not_entered_and_send_nothing(jobs, trace):
    job = jobs()
    earlier = int(job.ask("worker"))
    recording = trace(job, "--pid", earlier)
    job.do("launch before", "child")
    later = int(job.ask("worker"))
    job.do("sleep 200", "launch after", "child", "sync")
    assert_whole(recording.stop())
    assert kernel_names(recording) == ["before", "after"]
    assert recording.stderr.count("loading the agent") == 1
    for child in (earlier, later):
        assert os.listdir(f"/proc/{child}/task") == [str(child)]
        assert "ebprof-channel" not in Path(f"/proc/{child}/maps").read_text()
    job.do("child")
    job.assert_detaches()


def test_another_subscriber_is_left_in_peace(jobs, trace):
    job = jobs(own=True)
    job.do("call sim_profiler_subscribe", *OWN_PROFILER, "launch theirs 2")
    recording = trace(job)
    job.do("launch theirs 3", "sync")
    assert_refused(recording.stop(), "another profiler")
    assert job.call("sim_profiler_stop") == 5


@pytest.mark.parametrize("version", BOTH_WAYS)
def test_a_profiler_that_traces_without_subscribing(jobs, trace, version):
    job = jobs(version, own=True)
    job.do(*OWN_PROFILER, "launch theirs 2", "sync")
    recording = trace(job)
    job.do("launch theirs 3", "sync")
    assert_refused(recording.stop(), "another profiler")
    assert job.call("sim_profiler_stop") == 5
    assert job.call("sim_profiler_subscribe") == 0


@pytest.mark.parametrize("version", BOTH_WAYS)
def test_a_profiler_that_starts_during_the_recording_takes_over(jobs, trace, version):
    job = jobs(version, own=True)
    recording = trace(job)
    job.do("launch ours", "sync", "sleep 1000", "launch unflushed", *OWN_PROFILER)
    wait_until(lambda: not job.call("sim_cupti_subscribed"))
    job.do("launch theirs 3", "sync")
    recording.stop()
    job.do("sleep 30", "launch theirs 4", "sync")
    assert job.call("sim_profiler_stop") == 7
    assert kernel_names(recording)[0] == "ours"
    assert recording.source("cupti")["status"] == "partial"
    assert "the program's own profiler" in recording.source("cupti")["reason"]
    assert "idle" not in warnings(recording)
    job.assert_stays_attached_but_idle()
    assert job.finish() == 0


def test_a_stray_record_is_no_rival_but_a_record_of_a_call_is(jobs, trace):
    job = jobs(own=True)
    job.do("call sim_profiler_register")
    recording = trace(job)
    job.do("launch stray_kind", "sync", "sleep 300", "launch ours", "sync")
    assert_whole(recording.stop())
    assert kernel_names(recording) == ["ours"]
    job.assert_stays_attached_but_idle()

    recording = trace(job)
    job.do("call sim_profiler_start", "launch call_kind", "sync")
    wait_until(lambda: not job.call("sim_cupti_subscribed"))
    job.do("launch theirs 3", "sync")
    assert job.call("sim_profiler_stop") == 3
    assert recording.stop().source("cupti")["status"] == "partial"


def test_tracing_is_not_left_on_for_nobody(jobs, trace):
    job = jobs()
    recording = trace(job)
    job.call("sim_cupti_forget_callbacks")
    assert recording.stop().source("cupti")["status"] == "partial"
    job.assert_stays_attached_but_idle()


@pytest.mark.parametrize("version", BOTH_WAYS)
@pytest.mark.parametrize("detached", [False, True], ids=["at once", "after detaching"])
def test_a_profiler_that_starts_after_the_recording(jobs, trace, version, detached):
    job = jobs(version, own=True)
    trace(job).stop()
    wait_until(lambda: not job.agent_threads())
    if detached:
        job.do("sleep 30", "sync", "call sim_profiler_subscribe")
    job.do(*OWN_PROFILER, "sleep 30", "launch theirs 3", "sync")
    assert job.call("sim_profiler_stop") == 3
    assert job.finish() == 0


def test_a_profiler_that_was_set_up_earlier_gets_its_callbacks_back(jobs, trace):
    job = jobs(own=True)
    job.do("call sim_profiler_register")
    recording = trace(job)
    job.do("launch ours", "sync")
    assert kernel_names(recording.stop()) == ["ours"]
    job.assert_stays_attached_but_idle()
    job.do("call sim_profiler_start", "launch theirs 3", "sync")
    assert job.call("sim_profiler_stop") == 3


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"start_error": 15}, "CUPTI_ERROR_NOT_INITIALIZED"),
        ({"start_error": 35}, "NVreg_RestrictProfilingToAdminUsers"),
        ({"enable_error": 27}, "CUPTI_ERROR_NOT_SUPPORTED"),
    ],
)
def test_a_cupti_that_does_not_start(jobs, trace, settings, words):
    job = jobs(**settings)
    job.do("busy 1")
    assert_refused(trace(job).stop(), words)
    assert (job.call("sim_cupti_subscribed"), job.call("sim_cupti_kinds")) == (0, 0)
    job.do("rest")
    assert job.finish() == 0
