"""The usd source on the real library, beside USD's own tracing."""

import json
import re
import signal
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import environments
import pytest
from chrome_traces import report_of_real
from harness import PATIENCE, run, wait_until

STEP = "Python func: __main__.step"
STEPS = 10
MEGABYTE = 1 << 20


class Stages:
    def __init__(self, target):
        self.target, self.pid = target, target.pid

    def __call__(self, command):
        self.target.tell(command)
        return json.loads(self.target.read())

    def own_counts(self):
        return Counter({name: len(times) for name, times in self("report").items()})

    def counts_with_own_tracing(self, steps):
        for command in "trace on", f"run {steps}", "trace off":
            self(command)
        return self.own_counts()

    def has_agent_thread(self):
        try:
            names = [path.read_text() for path in Path(f"/proc/{self.pid}/task").glob("*/comm")]
        except OSError:
            return True
        return "ebprof-agent\n" in names

    def resident(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) << 10

    def code(self):
        """USD's machine code, as the process has it."""
        found = b""
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            maps = Path(f"/proc/{self.pid}/maps").read_text()
            for start, end in re.findall(r"(\w+)-(\w+) r-xp .*libusd_(?:ms|trace)", maps):
                memory.seek(int(start, 16))
                found += memory.read(int(end, 16) - int(start, 16))
        assert found
        return found


def program():
    return environments.python("usd"), environments.PROGRAMS / "usd_stages.py"


@pytest.fixture
def stages(start):
    # One thread does USD's work, so that the number of its scopes is the same every time.
    return Stages(start("env", "PXR_WORK_THREAD_LIMIT=1", *program()))


@pytest.fixture
def attach(stages, record):
    return lambda *options: record("--pid", stages.pid, "--sources", "usd", *options)


def scopes(recording):
    return recording.spans("scope")


def counts(recording):
    return Counter(span["name"] for span in scopes(recording))


def test_the_default_command_has_the_scopes_of_usds_own_tracing(stages, record):
    expected, code = stages.counts_with_own_tracing(STEPS), stages.code()
    recording = record("--pid", stages.pid)
    stages(f"run {STEPS}")
    assert stages("report") == {}
    recording.stop()

    assert expected[STEP] == STEPS and len(expected) > 30
    assert counts(recording) == expected
    source = recording.source("usd")
    assert (source["status"], source["lost"]) == ("ok", 0)
    assert stages("gate") is False
    wait_until(lambda: not stages.has_agent_thread())
    assert stages.code() == code
    assert stages("report") == {}
    assert stages.counts_with_own_tracing(STEPS) == expected


def test_it_only_listens_to_a_program_that_traces_and_gets_the_same_times(stages, attach):
    stages("trace on")
    recording = attach()
    stages(f"run {STEPS} 30")
    recording.stop()

    assert stages("gate") is True
    assert "only listens" in recording.source("usd")["reason"]
    theirs, ours = stages("report"), defaultdict(list)
    for span in scopes(recording):
        ours[span["name"]].append(span["dur"])
    assert counts(recording) == {name: len(times) for name, times in theirs.items()}
    slow = [name for name, times in theirs.items() if sum(times) / len(times) > 200]
    assert STEP in slow and any(name.endswith("::UsdStage::Flatten") for name in slow)
    for name in slow:
        assert sum(ours[name]) == pytest.approx(sum(theirs[name]), rel=0.1), name


def test_the_program_gets_exactly_its_own_events_whenever_it_traces(stages, attach):
    one_step = stages.counts_with_own_tracing(1)
    stages("trace on"), stages("run 1"), stages("trace off")
    recording = attach()
    for command in "run 4", "trace on", "run 2", "trace off", "run 8", "trace on":
        stages(command)
    recording.stop()
    wait_until(lambda: not stages.has_agent_thread())
    stages("run 16")

    assert stages.own_counts() == {name: 19 * count for name, count in one_step.items()}
    assert counts(recording) == {name: 14 * count for name, count in one_step.items()}
    assert "switched USD's tracing on during the recording" in recording.stderr


def test_a_scope_belongs_to_whoever_had_the_gate_open_at_its_start(stages, attach):
    def report_of_scope(*before_it_ends):
        assert stages("inside_a_scope") == "inside"
        for action in before_it_ends:
            action()
        stages("leave")
        return set(stages("report"))

    stages("trace on")
    expected = report_of_scope(lambda: stages("trace off"), lambda: stages("report"))
    assert expected

    recording = attach()
    stages("trace on")
    assert report_of_scope(lambda: stages("trace off"), lambda: stages("report")) == expected
    assert not report_of_scope(lambda: stages("trace on"), lambda: stages("trace off"))
    assert not report_of_scope(
        recording.stop, lambda: wait_until(lambda: not stages.has_agent_thread())
    )


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_the_gate_closes_without_ebprof(stages, attach, fate):
    expected = stages.counts_with_own_tracing(1)
    stages("busy")
    recording = attach()
    assert stages("gate") is True
    recording.process.send_signal(fate)
    wait_until(lambda: not stages.has_agent_thread())

    assert stages("gate") is False
    stages("idle")
    assert stages("report") == {}
    assert stages.counts_with_own_tracing(1) == expected


def test_a_forked_child_has_the_gate_closed(stages, attach):
    stages("report")
    recording = attach()
    # Or it would enter the child, and open the gate there too.
    recording.process.send_signal(signal.SIGSTOP)
    assert stages("in_child") == [False, {}]
    stages("trace on")
    gate, report = stages("in_child")
    assert gate is True and list(report) == ["in the child"]


def test_a_forked_child_is_recorded_once_it_is_entered(stages, attach):
    recording = attach()
    assert stages(f"in_child {PATIENCE / 2}") == [True, {}]
    [span] = recording.stop().spans(name="in the child")
    assert span["pid"] != stages.pid


def test_an_open_gate_does_not_make_the_program_grow(stages, attach):
    attach("--format", "none")
    stages("run 1")
    before = stages("heap")
    stages("run 300"), stages("flood 300000")

    assert stages("gate") is True
    assert stages("heap") - before < MEGABYTE


def test_ten_captures_of_busy_threads_do_not_add_up(stages, attach):
    heaps, residents = [], []
    for _ in range(10):
        stages("busy")
        recording = attach("--format", "none")
        stages("run 10"), stages("flood 30000")
        recording.stop()
        wait_until(lambda: not stages.has_agent_thread())
        stages("idle")
        heaps.append(stages("heap"))
        residents.append(stages.resident())
        assert recording.count(STEP) >= 10

    assert min(heaps[-2:]) - heaps[0] < 4 * MEGABYTE
    assert residents[-1] - residents[0] < 16 * MEGABYTE
    assert stages("report") == {}


def test_a_library_that_is_loaded_later(stages, attach):
    recording = attach()
    capture = recording.folder / "capture.ebprof"
    wait_until(lambda: stages("import_late") or b"UsdSkelTopology" in capture.read_bytes())
    recording.stop()

    assert any(name.endswith("UsdSkelTopology::Validate") for name in counts(recording))
    assert stages("report") == {}


@pytest.mark.parametrize(
    "change, reason",
    [
        ("change_setter", "its SetEnabled is not as ebprof knows it"),
        ("forbid_writable_code", "may not make code writable"),
    ],
)
def test_the_gate_stays_closed_if_the_setter_cannot_be_diverted(stages, attach, change, reason):
    expected = stages.counts_with_own_tracing(1)
    stages(change)
    recording = attach("--sources", "usd,sched")
    assert stages("gate") is False
    assert stages.counts_with_own_tracing(1) == expected
    source = recording.stop().source("usd")

    assert source["status"] == "unavailable" and reason in source["reason"]
    assert not scopes(recording)


@pytest.mark.parametrize(
    "change, reason",
    [
        ("change_names", "keeps the names of scopes in a way that ebprof does not know"),
        ("change_queue", "its queues are larger"),
        ("change_clock", "a clock that ebprof does not know"),
    ],
)
def test_an_unknown_version_gets_no_names(stages, attach, change, reason):
    stages(change)
    recording = attach("--sources", "usd,sched")
    assert stages("gate") is False
    stages("run 1")
    source = recording.stop().source("usd")

    assert source["status"] == "unavailable" and reason in source["reason"]
    assert not scopes(recording)


def test_a_library_without_the_collector_is_named_unavailable(start, record, tmp_path):
    library = tmp_path / "libusd_ms.so"
    subprocess.run(["gcc", "-shared", "-xc", "/dev/null", "-o", library], check=True)
    target = start("env", f"LD_PRELOAD={library}", "sh", "-c", "echo ready; read line")
    recording = record("--pid", target.pid).stop()

    source = recording.source("usd")
    assert source["status"] == "unavailable" and "does not export" in source["reason"]


def test_a_program_that_switches_its_tracing_as_ebprof_comes_and_goes(stages, attach):
    expected = stages.counts_with_own_tracing(1)
    stages("busy")
    for _ in range(3):
        stages.target.tell("toggle 100")
        attach("--format", "none").stop()
        assert stages.target.read() == "null"
        wait_until(lambda: not stages.has_agent_thread())
        assert stages("gate") is False
    stages("idle"), stages("report")

    assert stages.counts_with_own_tracing(1) == expected
    attach("--format", "none")
    assert stages.target.finish() == 0


def test_usds_own_worker_threads(start, record):
    stages = Stages(start("env", "PXR_WORK_THREAD_LIMIT=4", *program()))
    stages("trace on")
    recording = record("--pid", stages.pid, "--sources", "usd")
    stages("open_stages")
    recording.stop()

    assert counts(recording) == stages.own_counts()
    assert len({span["tid"] for span in scopes(recording)}) > 1


def test_read_only_and_dry_run_open_nothing(stages, attach):
    assert "opens USD's gate" in run("--pid", stages.pid, "--dry-run").stdout
    recording = attach("--read-only", "--sources", "usd,sched")
    assert stages("gate") is False
    source = recording.stop().source("usd")

    assert source["status"] == "unavailable" and "--read-only" in source["reason"]
    assert "ebprof-agent" not in Path(f"/proc/{stages.pid}/maps").read_text()


def scopes_of_first_use(start, record, environment):
    script = """if True:
        from pxr import Trace
        input("ready\\n")
        with Trace.TraceScope("first use"):
            pass
        input("done\\n")
    """
    target = start(environments.python(environment), "-c", script)
    recording = record("--pid", target.pid, "--sources", "usd")
    assert target.ask("go") == "done"
    assert recording.stop().source("usd")["lost"] == 0
    return counts(recording)


def test_the_scopes_with_which_a_new_collector_times_itself_are_left_out(start, record):
    assert scopes_of_first_use(start, record, "usd") == {"first use": 1}


@pytest.mark.parametrize("preloaded", [False, True])
def test_a_command_is_followed_once_it_has_loaded_usd_and_after_an_exec(record, preloaded):
    script = """if True:
        import os, sys, time
        from pxr import Trace
        deadline = time.monotonic() + float(sys.argv[1])
        while not Trace.Collector().enabled and time.monotonic() < deadline:
            time.sleep(0.01)
        if len(sys.argv) == 2:
            os.execv(sys.executable, [*sys.orig_argv, "again"])
        from pxr import Usd
        Usd.Stage.CreateInMemory()
    """
    python = environments.python("usd")
    libraries = sorted(python.parents[1].glob("lib/*/site-packages/usd_core.libs/lib*"))
    preload = "LD_PRELOAD=" + ":".join(map(str, libraries if preloaded else []))
    recording = record("--", "env", preload, python, "-c", script, PATIENCE / 4).wait()

    assert any("::UsdStage::" in name for name in counts(recording))
    assert "lacks its first scopes" in recording.source("usd")["reason"]


def test_usds_own_trace_is_an_input(stages, tmp_path):
    for command in "trace on", f"run {STEPS}", "trace off", f"save {tmp_path}/usd.json":
        stages(command)
    result = report_of_real(tmp_path / "usd.json", "USD")
    assert len(result["ops"]) > 30 and result["start_unix_ns"] is None
    assert [thread["name"] for thread in result["threads"]] == ["Main Thread"]
    stepped = json.loads(run("report", tmp_path / "usd.json", "--json", "--step", STEP).stdout)
    assert stepped["steps"]["count"] == STEPS
