"""The usd source on older wheels, which have other strings and another clock."""

import environments
import pytest
from harness import wait_until
from test_usd import STEP, STEPS, Stages, counts, scopes, scopes_of_first_use


@pytest.mark.parametrize("version", ["24.8", "25.5"])
def test_it_has_the_scopes_and_times_of_usds_own_tracing(start, record, version):
    python, program = environments.python(f"usd-{version}"), environments.PROGRAMS / "usd_stages.py"
    stages = Stages(start("env", "PXR_WORK_THREAD_LIMIT=1", python, program))
    expected = stages.counts_with_own_tracing(STEPS)
    recording = record("--pid", stages.pid, "--sources", "usd")
    stages(f"run {STEPS}")
    assert counts(recording.stop()) == expected and expected[STEP] == STEPS
    wait_until(lambda: not stages.has_agent_thread())
    assert stages("gate") is False and stages("report") == {}

    stages("trace on")
    recording = record("--pid", stages.pid, "--sources", "usd")
    stages(f"run {STEPS} 30")
    ours = [span["dur"] for span in scopes(recording.stop()) if span["name"].endswith("::Flatten")]
    theirs = [sum(times) for name, times in stages("report").items() if name.endswith("::Flatten")]
    assert theirs and sum(ours) == pytest.approx(sum(theirs), rel=0.1)
    assert scopes_of_first_use(start, record, f"usd-{version}") == {"first use": 1}
