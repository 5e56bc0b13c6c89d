"""Faults of the host, planted in running programs, and healthy programs that resemble them."""

import os
import subprocess
from pathlib import Path

import pytest
from environments import python
from harness import build
from storage import own_machine

PROGRAMS = Path(__file__).parent / "programs"
ONE_CPU = ["taskset", "-c", min(os.sched_getaffinity(0))]


def in_c(kind, steps="steps"):
    return lambda: [build(PROGRAMS / "job.c"), kind, steps]


def in_python(kind):
    return lambda: ["/usr/bin/python3", PROGRAMS / "job.py", kind]


def cases(**by_name):
    return pytest.mark.parametrize("job, wanted", by_name.values(), ids=by_name)


@pytest.fixture
def judge(record, expect):
    def record_and_score(target, wanted, *options, seconds=1):
        recording = record("--pid", target.pid, "-d", seconds, "--format", "none", *options)
        expect(recording.wait().report, wanted)
        return recording

    return record_and_score


@pytest.fixture
def machine(tmp_path):
    with own_machine(tmp_path) as own:
        yield own


@cases(
    c_computes=(in_c("compute"), "cpu_compute"),
    c_computes_beside_an_idle_pool=(in_c("idle-pool", "plain"), "cpu_compute"),
    c_waits_for_its_helper=(in_c("helper"), "cpu_compute"),
    c_is_fed_in_time=(in_c("fed"), "cpu_compute"),
    c_rests=(in_c("rest", "plain"), "idle"),
    python_computes_beside_an_idle_pool=(in_python("idle-pool"), "cpu_compute"),
    python_waits_for_its_helper=(in_python("helper"), "cpu_compute"),
    python_rests=(in_python("rest"), "idle"),
)
def test_healthy(job, wanted, start, judge):
    judge(start(*job()), wanted)


def test_healthy_with_a_helper_process(start, judge):
    target = start(*in_python("helper-process")())
    judge(target, "cpu_compute", "--pid", target.read())


def test_healthy_with_a_log_and_a_quiet_lock(start, judge, tmp_path):
    judge(start(*in_c("logging")(), tmp_path), "cpu_compute")


@cases(
    c_lock_holder_sleeps=(in_c("sleeping-holder"), "lock_wait"),
    c_lock_holder_computes=(in_c("busy-holder"), "lock_wait"),
    c_deadlock=(in_c("deadlock", "plain"), "lock_wait"),
    c_touches_new_memory=(in_c("new-memory"), "page_faults"),
    c_slow_producer=(in_c("starved"), "input_pipeline"),
    python_lock_holder_sleeps=(in_python("holders"), "lock_wait"),
    python_slow_producer=(in_python("starved"), "input_pipeline"),
    python_two_threads=(in_python("two-threads"), "gil"),
    python_five_threads=(in_python("five-threads"), "gil"),
    python_touches_new_memory=(in_python("new-memory"), "page_faults"),
)
def test_own_fault(job, wanted, start, judge):
    judge(start(*job()), wanted)


@cases(c=(in_c("compute"), "cpu_contention"), python=(in_python("compute"), "cpu_contention"))
def test_a_hog_on_the_same_core(job, wanted, start, judge):
    start(*ONE_CPU, *in_c("compute", "plain")())
    judge(start(*ONE_CPU, *job()), wanted)


def test_more_threads_than_cores(start, judge):
    judge(start(*ONE_CPU, *in_c("crowd", "plain")()), "cpu_contention")


@cases(c=(in_c("helper"), "cpu_throttled"), python=(in_python("compute"), "cpu_throttled"))
def test_a_quota(job, wanted, cpu_cgroup, start, judge):
    target = start(*job())
    (cpu_cgroup / "below/cgroup.procs").write_text(str(target.pid))
    unified = (cpu_cgroup / "cpu.max").exists()
    (cpu_cgroup / ("cpu.max" if unified else "cpu.cfs_quota_us")).write_text("40000")
    judge(target, wanted)


@cases(
    c_syncs=(in_c("save"), "disk_io"),
    c_helper_syncs=(in_c("helper-saves"), "disk_io"),
    c_reads_directly=(in_c("direct", "plain"), "disk_io"),
    c_touches_an_evicted_file=(in_c("evicted-file"), "page_faults"),
    python_syncs=(in_python("save"), "disk_io"),
)
def test_a_disk(job, wanted, machine, start, judge):
    judge(start(*machine.command(*job(), machine.add_disk()[0])), wanted)


@cases(
    c=(in_c("read"), "disk_io"),
    c_between_steps=(in_c("read", "gaps"), "disk_io"),
    python=(in_python("read"), "disk_io"),
)
def test_a_slow_fuse_mount(job, wanted, machine, start, judge):
    point, real = machine.add_fuse("--read-rate=5M")
    (real / "data").write_bytes(bytes(65536))
    judge(start(*machine.command(*job(), point)), wanted)


def test_a_slow_process_at_the_other_end_of_a_pipe(start, judge):
    target = start(*in_c("piped")())
    feed = "import os, time\nwhile True: time.sleep(0.01); os.write(1, b'x')"
    with subprocess.Popen(["/usr/bin/python3", "-c", feed], stdout=target.process.stdin) as feeder:
        try:
            judge(target, "input_pipeline")
        finally:
            feeder.kill()


@pytest.mark.parametrize(
    "workers, sleep, work, wanted",
    [
        (2, 0.004, 0, "input_pipeline"),
        (1, 0, 60_000, "input_pipeline"),
        (0, 0, 30_000, "input_pipeline"),
        (1, 0, 0, "cpu_compute"),
    ],
    ids=["workers_sleep", "worker_computes", "no_workers", "healthy"],
)
def test_a_data_loader(workers, sleep, work, wanted, start, judge):
    target = start(python("pytorch"), PROGRAMS / "training.py", workers, sleep, work)
    judge(target, wanted, seconds=1.5)
