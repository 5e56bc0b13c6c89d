"""Rules for every Python test, and fixtures that end whatever a test started."""

import os
import signal
from pathlib import Path

import pytest
from harness import Recording, Target, wait_until
from network import two_hosts


def pytest_configure():
    """A shell starts a background job with these ignored, and every target would inherit that."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in signal.SIGQUIT, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def fail_if_skipped(report):
    """A machine that cannot run a test must not pass for one that did."""
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"no test may be skipped in CI: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


@pytest.fixture
def start():
    """start(program, *arguments) gives a running Target."""
    targets = []

    def start_target(*command, **options):
        targets.append(Target(*command, **options))
        return targets[-1]

    yield start_target
    for target in targets:
        target.kill()


@pytest.fixture
def record(tmp_path):
    """record(*arguments) gives a Recording that is armed, into a folder of its own."""
    recordings = []

    def start_recording(*arguments, **options):
        recordings.append(Recording(tmp_path / f"out{len(recordings)}", *arguments, **options))
        return recordings[-1]

    yield start_recording
    for recording in recordings:
        recording.kill()


@pytest.fixture
def hosts():
    """Two Hosts that can reach each other, and nothing else."""
    with two_hosts() as pair:
        yield pair


def cgroup_root(kind, controller=None):
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    for _, point, its_kind, options, *_ in mounts:
        if its_kind == kind and (not controller or controller in options.split(",")):
            return Path(point)
    return None


def new_cgroup(root, name):
    """With one below it."""
    folder = root / f"ebprof-{name}-{os.getpid()}"
    (folder / "below").mkdir(parents=True)
    yield folder
    for each in folder / "below", folder:
        wait_until(lambda each=each: is_empty(each))
        each.rmdir()


def is_empty(cgroup):
    events = cgroup / "cgroup.events"
    return (
        "populated 0" in events.read_text()
        if events.exists()
        else not (cgroup / "tasks").read_text()
    )


@pytest.fixture
def cgroup():
    yield from new_cgroup(cgroup_root("cgroup2"), "test")


def controlled_cgroup(controller):
    """In the hierarchy that has this controller."""
    root = cgroup_root("cgroup", controller)
    if not root:
        root = cgroup_root("cgroup2")
        if controller not in (root / "cgroup.subtree_control").read_text().split():
            (root / "cgroup.subtree_control").write_text(f"+{controller}")
    yield from new_cgroup(root, controller)


@pytest.fixture
def cpu_cgroup():
    yield from controlled_cgroup("cpu")


@pytest.fixture
def memory_cgroup():
    yield from controlled_cgroup("memory")
