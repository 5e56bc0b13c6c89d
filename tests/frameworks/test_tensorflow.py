"""The source traceme, on TensorFlow's wheel."""

import environments
import viewers
from harness import wait_until
from job_server_checks import assert_job_server_joins
from traceme_checks import CLOSED, ONLY, OPEN, STEPS, Checks


class TestTensorFlow(Checks):
    environment = "tensorflow"
    # The allocator that GPUs use. The CPU's usual one reports nothing.
    variables = {"TF_CPU_ALLOCATOR_USE_BFC": "true"}

    def test_xprof_shows_the_operators_and_the_memory(self, default, job, tmp_path):
        with viewers.serving(tmp_path, ours=default.folder) as xprof:
            rows = xprof.rows("ours", "framework_op_stats", "operation")
            allocators = xprof.tool("ours", "memory_profile")["memoryProfilePerAllocator"]
        assert "Conv2D" in rows["Conv2D"]["type"] and rows["Conv2D"]["occurrences"] == STEPS
        summary = allocators[f"bfc_cpu_allocator_for_gpu (pid {job.pid})"]["profileSummary"]
        features = 32 * 24 * 24 * 32 * 4
        assert int(summary["peakBytesUsageLifetime"]) >= features

    def test_a_split_activity_is_paired_across_drains(self, job, record):
        recording = record("--pid", job.pid, *ONLY)
        job.do("split", "halves", 0.3)
        (halves,) = recording.stop().spans(name="halves")
        assert halves["dur"] >= 300_000

    def test_jax_is_recorded_too_when_it_is_loaded_later(self, job, record):
        (packages,) = environments.python("jax").parents[1].glob("lib/*/site-packages")
        recording = record("--pid", job.pid, *ONLY)
        job.do("load_jax", packages)
        wait_until(lambda: job.do("jax", "gate") == OPEN)
        job.do("jax", "train", 3)
        job.do("train", 2)
        names = [span["name"] for span in recording.stop().spans("cpu_op")]
        assert sum(name.startswith("Conv2D:") for name in names) == 2
        assert any(name.startswith("sort.") for name in names)
        job.wait_until_left_alone()
        assert job.do("jax", "gate") == CLOSED


def test_remote_merges_the_profile_of_its_server(hosts, tmp_path):
    assert_job_server_joins("tensorflow", hosts[0], tmp_path)
