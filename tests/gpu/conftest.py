"""Fixtures for jobs on the stand-in driver."""

import pytest
from tracing import TracedJob


@pytest.fixture
def jobs():
    """jobs(**options) gives a TracedJob, and jobs(make=F, **options) what F does."""
    started = []

    def start_job(*arguments, make=TracedJob, **options):
        started.append(make(*arguments, **options))
        return started[-1]

    yield start_job
    for job in started:
        job.kill()


@pytest.fixture
def trace(record):
    """trace(job) gives a Recording of this source alone."""
    return lambda job, *more: record("--pid", job.pid, "--gpu", "--sources", "cupti", *more)
