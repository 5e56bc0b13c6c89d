"""What the source traceme must do for any framework. Each one's tests inherit these."""

import collections
import contextlib
import ctypes
import json
import os
import time
from pathlib import Path

import environments
import pytest
import readers
from harness import Recording, Target, report, run, wait_until

ONLY = ("--sources", "traceme", "--format", "chrome")
CLOSED, OPEN = -1, 2
STEPS = 12
MB = 2**20
NOT_SPANS = ("end: ", "ThreadpoolListener::", "MemoryAllocation", "MemoryDeallocation")


def command_for(environment):
    """One that is named like "jax-0.4" runs the same job as "jax"."""
    framework = environment.split("-")[0]
    return environments.python(environment), environments.PROGRAMS / f"{framework}_job.py"


class Job(Target):
    def __init__(self, environment, **variables):
        super().__init__(*command_for(environment), env=os.environ | variables)

    def do(self, *words):
        return json.loads(self.ask(" ".join(map(str, words))))

    def wait_for_gate(self, level):
        wait_until(lambda: self.do("gate") == level)

    def threads(self):
        names = {}
        for task in Path(f"/proc/{self.pid}/task").iterdir():
            with contextlib.suppress(OSError):
                names[int(task.name)] = (task / "comm").read_text().strip()
        return names

    def wait_until_left_alone(self):
        wait_until(lambda: not any(name.startswith("ebprof") for name in self.threads().values()))
        assert self.do("gate") == CLOSED

    def profile(self, folder):
        """Runs some steps under its own profiler, and returns that one's events."""
        self.do("start_profiler", folder)
        self.do("train", STEPS)
        return self.stop_profiler(folder)

    def stop_profiler(self, folder):
        self.do("stop_profiler")
        (path,) = readers.xspace_files(folder)
        return list(own_events(readers.parse_xspace(path)))


def own_events(space):
    (plane,) = (plane for plane in space.planes if plane.name == "/host:CPU")
    for line in plane.lines:
        for event in line.events:
            kind = plane.event_metadata[event.metadata_id]
            args = {plane.stat_metadata[stat.metadata_id].name for stat in event.stats}
            # TensorFlow shows an operator by its type, and XLA says that it is one.
            is_operator = "hlo_op" in args or kind.name.endswith(f":{kind.display_name}")
            cat = "step" if "step_num" in args else "cpu_op" if is_operator else ""
            start = line.timestamp_ns + event.offset_ps // 1000
            yield readers.Event(
                kind.name, cat, line.id, start, start + event.duration_ps // 1000, {}
            )


def events_of(recording):
    return readers.read_chrome(recording.folder / "trace.json").events


def operators_by_step(events):
    operators = [event for event in events if event.cat == "cpu_op"]
    return [
        collections.Counter(op.name for op in operators if step.start <= op.start < step.end)
        for step in sorted(events, key=lambda event: event.start)
        if step.cat == "step"
    ]


def assert_same_operators(ours, theirs):
    expected = operators_by_step(theirs)
    assert len(expected) == STEPS and all(len(step) >= 10 for step in expected)
    assert operators_by_step(ours) == expected


def assert_same_times(ours, theirs):
    """Both saw the very same steps, so this holds on a busy machine."""

    def durations(events):
        by_name = collections.defaultdict(list)
        for event in events:
            if event.cat == "cpu_op":
                by_name[event.name].append(event.end - event.start)
        return by_name

    found = durations(ours)
    slow = {name: all for name, all in durations(theirs).items() if sum(all) > 200_000 * len(all)}
    assert slow
    for name, expected in slow.items():
        assert sum(found[name]) == pytest.approx(sum(expected), rel=0.1), name


def assert_imported_whole(folder, events, recording):
    """Its own XSpace gives the sums of its events, in the categories that a recording has."""
    counts, sums = collections.Counter(), collections.Counter()
    for event in events:
        if event.end > event.start and not event.name.startswith(NOT_SPANS):
            counts[event.name] += 1
            sums[event.name] += event.end - event.start
    result = report(folder)
    assert {op["name"]: op["count"] for op in result["ops"]} == counts
    assert {op["name"]: op["total_ns"] for op in result["ops"]} == sums
    assert result["steps"]["count"] == STEPS
    recorded = {op["name"]: op["cat"] for op in recording.report["ops"]}
    shared = [op for op in result["ops"] if op["name"] in recorded]
    assert len(shared) > 10 and all(op["cat"] == recorded[op["name"]] for op in shared)


def assert_merged_once(recording, folder):
    """The recording and the profile in the folder are of the very same steps."""

    def operators(events):
        return sorted((event.name, event.tid) for event in events if event.cat == "cpu_op")

    (space,) = readers.xspace_files(folder)
    # Older versions do not say which process they were, and the oldest not when.
    if report(space)["start_unix_ns"] is None:
        assert "NOT ALIGNED" in run("merge", recording.folder, space, "-o", folder / "both").stdout
        return
    joined = "--pid", f"2={recording.report['processes'][0]['pid']}"
    is_named = report(space)["processes"][0]["pid"] == recording.report["processes"][0]["pid"]
    run("merge", recording.folder, space, *([] if is_named else joined), "-o", folder / "both")
    merged = readers.read_chrome(folder / "both/trace.json").events
    assert operators(merged) == operators(events_of(recording))
    steps = [event for event in merged if event.cat == "step"]
    assert len(steps) == STEPS and len(report(folder / "both")["processes"]) == 1


@contextlib.contextmanager
def asleep_for_good(tid):
    """Keeps one thread stopped in its sleep, where it holds no lock."""
    seize, interrupt, detach, any_thread, clock_nanosleep = 0x4206, 0x4207, 17, 0x40000000, "230"
    ptrace = ctypes.CDLL(None).ptrace
    while True:
        assert ptrace(seize, tid, None, None) == 0 and ptrace(interrupt, tid, None, None) == 0
        os.waitpid(tid, any_thread)
        if Path(f"/proc/{tid}/syscall").read_text().split()[0] == clock_nanosleep:
            break
        ptrace(detach, tid, None, None)
        time.sleep(0.02)
    try:
        yield
    finally:
        ptrace(detach, tid, None, None)


class Checks:
    """They share one running job, so each also shows that the ones before left it sound."""

    environment = None
    variables = {}

    @pytest.fixture(scope="class")
    @classmethod
    def running_job(cls):
        job = Job(cls.environment, **cls.variables)
        yield job
        job.kill()

    @pytest.fixture
    def job(self, running_job):
        running_job.wait_until_left_alone()
        return running_job

    @pytest.fixture(scope="class")
    @classmethod
    def default(cls, running_job, tmp_path_factory):
        """One recording by the plain command, and what the job said of what it did in it."""
        job = running_job
        job.wait_until_left_alone()
        recording = Recording(tmp_path_factory.mktemp("default") / "out", "--pid", job.pid)
        try:
            wait_until(lambda: job.do("annotations_are_on"))
            recording.last_step = job.do("train", STEPS) - 1
            recording.marked = job.do("mark", "marked")
            recording.short_threads = job.do("short_threads", 8)
            yield recording.stop()
        finally:
            recording.kill()

    def test_operators_equal_those_of_its_own_profiler_which_works_afterwards(
        self, default, job, tmp_path
    ):
        source = default.source("traceme")
        assert (source["status"], source["lost"]) == ("ok", 0)
        theirs = job.profile(tmp_path)
        assert_same_operators(events_of(default), theirs)
        assert_imported_whole(tmp_path, theirs, default)

    def test_steps_have_the_programs_numbers(self, default):
        numbers = [step["args"]["step_num"] for step in default.spans("step", "train")]
        assert numbers == list(range(default.last_step - STEPS + 1, default.last_step + 1))
        assert default.report["steps"]["count"] == STEPS

    def test_an_annotation_has_typed_arguments_and_is_on_our_clock(self, default, job):
        (marked,) = (event for event in events_of(default) if event.name == "marked")
        assert (marked.cat, marked.tid) == ("user_annotation", job.pid)
        assert marked.args == dict(count=-3, big=2**63, rate=0.5, shape="(2, 3)", text="a b")
        before, after = default.marked
        assert before - 20_000 < marked.start < marked.end - 2_000_000 < after - 1_980_000

    def test_only_the_users_names_are_annotations(self, default):
        assert {span["name"] for span in default.spans("user_annotation")} == {"marked", "brief"}

    def test_events_are_on_their_threads_even_if_those_ended(self, default, job):
        assert sorted(span["tid"] for span in default.spans(name="brief")) == sorted(
            default.short_threads
        )
        assert {span["tid"] for span in default.spans("cpu_op")} <= job.threads().keys()

    def test_a_split_activity_is_recorded_or_counted_as_lost(self, job, record):
        recording = record("--pid", job.pid, *ONLY)
        job.do("split", "halves", 0.3)
        assert recording.stop().count("halves") + recording.source("traceme")["lost"] == 1

    def test_the_queues_are_left_empty(self, job, record):
        recording = record("--pid", job.pid, *ONLY)
        job.do("train", 1)
        recording.stop()
        job.wait_until_left_alone()
        assert job.do("queued") == 0
        assert not job.do("annotations_are_on")
        job.do("split", "left", 0)
        assert job.do("queued") == 1

    def test_it_only_listens_to_a_running_profiler(self, job, record, tmp_path):
        job.do("start_profiler", tmp_path)
        recording = record("--pid", job.pid, *ONLY)
        job.do("train", STEPS)
        job.do("split", "halves#n=1#", 0.1)
        recording.stop()
        ours, theirs = events_of(recording), job.stop_profiler(tmp_path)
        assert "loading the agent" not in recording.stderr
        assert "only listened" in recording.source("traceme")["reason"]
        assert_same_operators(ours, theirs)
        assert_same_times(ours, theirs)
        (halves,) = recording.spans(name="halves")
        assert halves["dur"] >= 100_000 and halves["args"] == {"n": 1}
        assert_merged_once(recording, tmp_path)

    def test_what_is_drained_is_what_a_read_only_recording_hears(self, job, record):
        """With the test above, this compares drained times with those of its own profiler."""
        listener = record("--pid", job.pid, *ONLY, "--read-only")
        drainer = record("--pid", job.pid, *ONLY)
        wait_until(lambda: job.do("annotations_are_on"))
        job.do("train", STEPS)
        drained, heard = events_of(drainer.stop()), events_of(listener.stop())
        assert_same_operators(drained, heard)
        assert_same_times(drained, heard)
        assert {(op.name, op.tid) for op in drained} == {(op.name, op.tid) for op in heard}

    def test_it_makes_way_for_a_profiler_that_starts_and_goes_on_after_it(
        self, default, job, record, tmp_path
    ):
        recording = record("--pid", job.pid, *ONLY)
        job.do("mark", "before")
        job.do("start_profiler", tmp_path)
        job.do("train", STEPS)
        wait_until(lambda: job.do("is_probed"))
        job.do("mark", "during")
        theirs = job.stop_profiler(tmp_path)
        job.wait_for_gate(OPEN)
        wait_until(lambda: job.do("annotations_are_on"))
        job.do("mark", "after")
        recording.stop()
        assert_same_operators(events_of(default), theirs)
        assert [recording.count(name) for name in ("before", "during", "after")] == [1, 1, 1]
        source = recording.source("traceme")
        assert source["status"] == "partial" and "made way" in source["reason"]

    def test_its_profiler_misses_nothing_while_ebprof_comes_and_goes(self, job, record, tmp_path):
        job.tell(f"profile_often {tmp_path}/own")
        for end in (Recording.stop, Recording.kill) * 2:
            recording = record("--pid", job.pid, "--sources", "traceme", "--format", "none")
            wait_until((tmp_path / "own/0").exists)
            time.sleep(1)
            end(recording)
        rounds = job.do("enough")
        assert rounds
        for folder in range(rounds):
            (path,) = readers.xspace_files(tmp_path / f"own/{folder}")
            events = list(own_events(readers.parse_xspace(path)))
            first, second = operators_by_step(events)
            assert len(first) >= 10
            # TensorFlow traces no operator that it finds cheap, and in a long run it revises that.
            if self.environment.startswith("tensorflow"):
                dear = {event.name for event in events if event.end - event.start > 200_000}
                first, second = ({name: step[name] for name in dear} for step in (first, second))
            assert first == second and any(first.values())

    def test_read_only_opens_nothing_and_says_what_it_left_out(self, job, record):
        recording = record("--pid", job.pid, *ONLY, "--read-only")
        job.do("train", 1)
        assert job.do("gate") == CLOSED
        source = recording.stop().source("traceme")
        assert source["status"] == "unavailable" and "left out" in source["reason"]

    def test_a_dry_run_lists_the_changes(self, job):
        listing = run("--pid", job.pid, "--dry-run", "--sources", "traceme").stdout
        assert "the trace level of" in listing and "the agent" in listing
        assert job.do("gate") == CLOSED

    def test_the_gate_closes_when_ebprof_is_killed(self, job, record):
        recording = record("--pid", job.pid, *ONLY)
        job.do("train", 1)
        assert job.do("gate") == OPEN
        recording.kill()
        job.wait_until_left_alone()
        assert job.do("queued") == 0

    def test_a_forked_child_has_a_closed_gate_until_it_has_an_agent(self, job, record):
        recording = record("--pid", job.pid, *ONLY)
        child, first_level = job.do("fork")
        assert first_level == CLOSED
        assert job.do("gate") == OPEN
        spans = recording.stop().spans(name="in child")
        assert spans and {(span["pid"], span["tid"]) for span in spans} == {(child, child)}

    def test_ten_captures_do_not_add_up(self, job, record):
        sizes = []
        for _ in range(10):
            recording = record("--pid", job.pid, "--sources", "traceme", "--format", "none")
            wait_until(lambda: job.do("annotations_are_on"))
            job.do("flood", 20)
            assert recording.stop().source("traceme")["events"] == 20 * 256
            job.wait_until_left_alone()
            sizes.append(job.do("resident"))
        assert sizes[-1] - sizes[0] < 40 * MB

    def test_it_stops_before_the_job_grows_by_256_mb(self, job, record):
        recording = record("--pid", job.pid, *ONLY)
        wait_until(lambda: job.do("annotations_are_on"))
        agent = min(tid for tid, name in job.threads().items() if name == "ebprof-agent")
        with asleep_for_good(agent):
            assert 32 * MB < job.do("flood", 400) < 256 * MB
        job.wait_for_gate(CLOSED)
        source = recording.stop().source("traceme")
        assert source["status"] == "partial" and "from growing" in source["reason"]
        job.wait_until_left_alone()
        assert job.do("queued") == 0

    def test_a_command_is_recorded_and_exits_with_the_gate_open(self, record):
        recording = record(*ONLY, "--", *command_for(self.environment), STEPS).wait()
        assert len(recording.spans("step", "train")) >= STEPS
        assert recording.summary.count("trained") == 1
        assert recording.source("traceme")["status"] == "ok"
