"""The source `pytorch` on the real wheel, against torch.profiler."""

import json
import re
import statistics
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

import environments
import pytest
import viewers
from chrome_traces import report_of_real
from flights import Flight
from harness import Recording, Target, build, chrome_events, report, run, spans, wait_until

JOB = environments.PROGRAMS / "torch_training.py"
CATEGORIES = ("cpu_op", "user_annotation", "step")
ONLY = ("--sources", "pytorch")
STEPS = 12
ITEMS = 24


class Job(Target):
    def __init__(self, *wrapper, **options):
        super().__init__(*wrapper, environments.python("pytorch"), JOB, **options)

    def do(self, *words):
        return json.loads(self.ask(" ".join(map(str, words))))


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    log = tmp_path_factory.mktemp("job") / "stderr"
    with log.open("w") as stderr:
        target = Job(stderr=stderr)
    target.log = log
    yield target
    target.kill()


@pytest.fixture(scope="module")
def both(job, tmp_path_factory):
    """One recording of everything that needs no other, with torch.profiler on for a part of it."""
    folder = tmp_path_factory.mktemp("both")
    seen = SimpleNamespace(folder=folder, plain=job.do("train", STEPS))
    seen.plain_compiled = job.do("compiled")
    job.do("profiled", STEPS, folder / "before.json")
    recording = seen.recording = Recording(folder / "out", "--pid", job.pid, "--input-shapes")
    try:
        seen.digest = job.do("profiled", STEPS, folder / "during.json")
        job.do("unusual", folder / "unusual.json")
        seen.compiled = job.do("compiled")
        seen.threads = job.do("threads")
        job.do("crossed")
        recording.stop()
    finally:
        recording.kill()
    job.do("profiled", STEPS, folder / "after.json")
    return seen


def torch_events(path):
    return json.loads(Path(path).read_bytes())["traceEvents"]


def steps_of(events):
    """For each ProfilerStep, the operators and annotations within it, in order."""
    found = sorted(
        (event for event in spans(events) if event["cat"] in CATEGORIES),
        key=lambda event: (event["ts"], -event["dur"]),
    )
    return [
        [
            event
            for event in found
            if event is not step and step["ts"] <= event["ts"] < step["ts"] + step["dur"]
        ]
        for step in found
        if step["name"].startswith("ProfilerStep#")
    ]


def names(steps):
    return [[(event["cat"], event["name"]) for event in step] for step in steps]


def inputs(steps):
    def parsed(value):
        return json.loads(value) if isinstance(value, str) else value or None

    return [
        (event["name"], *(parsed(event["args"].get(key)) for key in ("Input Dims", "Input type")))
        for step in steps
        for event in ({"args": {}} | event for event in step)
    ]


def test_each_step_has_the_operators_of_torchs_profiler(both):
    theirs = steps_of(torch_events(both.folder / "during.json"))[:STEPS]

    assert names(steps_of(both.recording.events)[:STEPS]) == names(theirs)
    assert len(theirs) == STEPS
    assert set(names(theirs)[-1]) > {
        ("cpu_op", "aten::conv2d"),
        ("cpu_op", "autograd::engine::evaluate_function: AddmmBackward0"),
        ("cpu_op", "AddmmBackward0"),
        ("user_annotation", "Optimizer.step#Adam.step"),
        ("user_annotation", "forward"),
    }
    numbers = [step["args"]["step_num"] for step in both.recording.spans("step")]
    assert numbers[:STEPS] == list(range(STEPS))
    source = both.recording.source("pytorch")
    assert (source["status"], source["lost"]) == ("ok", 0)


def test_the_time_of_long_operators_agrees(both):
    theirs = steps_of(torch_events(both.folder / "during.json"))[:STEPS]
    calls = defaultdict(list)
    for our_step, their_step in zip(steps_of(both.recording.events)[:STEPS], theirs, strict=True):
        for our, their in zip(our_step, their_step, strict=True):
            calls[our["name"]].append((our["dur"], their["dur"]))
    long = [name for name in calls if statistics.median(pair[1] for pair in calls[name]) > 200]

    assert {"aten::conv2d", "aten::convolution_backward"} < set(long)
    for name in long:
        # The thread can be preempted between the two profilers' callbacks.
        pairs = sorted(calls[name], key=lambda pair: abs(pair[0] - pair[1]))[:-1]
        our, their = map(sum, zip(*pairs, strict=True))
        assert our == pytest.approx(their, rel=0.1), name


def test_torchs_own_trace_is_an_input(both):
    path = both.folder / "during.json"
    result = report_of_real(path, "PyTorch", lambda name: re.sub(r"(?<=Step)#\d+", "", name))
    steps = [e for e in torch_events(path) if e["name"].startswith("ProfilerStep#")]
    assert result["steps"]["count"] == len(steps) >= STEPS
    assert len(result["processes"]) == 1
    around = both.recording.report
    assert 0 < result["start_unix_ns"] - around["start_unix_ns"] < around["duration_ns"]


def test_a_merge_with_torchs_own_trace_counts_each_operator_once(both, tmp_path):
    def counts(result):
        return {op["name"]: op["count"] for op in result["ops"] if op["cat"] == "cpu_op"}

    inputs = both.recording.folder, both.folder / "during.json"
    run("merge", *inputs, "--format", "none", "-o", tmp_path)
    merged = report(tmp_path)
    twins, extra = counts(report(inputs[1])), Counter(counts(merged))
    extra.subtract(counts(both.recording.report))
    # A long preemption between the two profilers' callbacks can part a few.
    assert min(extra.values()) == 0 and extra.total() < sum(twins.values()) / 200
    assert not extra.total() or "may be counted twice" in merged["warnings"][0]
    assert merged["steps"]["count"] == both.recording.report["steps"]["count"]


def test_shapes_and_types_are_those_of_torchs_profiler(both):
    ours = steps_of(both.recording.events)
    training = inputs(steps_of(torch_events(both.folder / "during.json"))[:STEPS])
    unusual = inputs(steps_of(torch_events(both.folder / "unusual.json")))

    assert inputs(ours[:STEPS]) == training
    assert inputs(ours[-1:]) == unusual
    assert ("aten::cat", [[[2, 3], [4, 3]], []], ["TensorList", "Scalar"]) in unusual


def test_the_job_computes_and_compiles_the_same(both, job):
    assert both.digest == both.plain
    assert both.compiled == both.plain_compiled
    assert "callback" not in job.log.read_text()


def test_torchs_profiler_sees_the_same_before_during_and_after(both):
    before, during, after = (
        names(steps_of(torch_events(both.folder / f"{when}.json")))
        for when in ("before", "during", "after")
    )
    assert before == during == after


def test_threads_that_come_and_go_are_recorded_whole(both):
    calls = Counter(span["tid"] for span in both.recording.spans("cpu_op", "aten::cos"))
    assert calls == dict.fromkeys(both.threads, 5000)


def test_scopes_may_end_out_of_order_elsewhere_or_never(both):
    scopes = [
        both.recording.spans("user_annotation", name)[0]
        for name in ("first", "second", "moved", 'open "\n')
    ]
    ends = [scope["ts"] + scope["dur"] for scope in scopes]

    assert ends == sorted(ends)
    assert [bool(s.get("args", {}).get("unfinished")) for s in scopes] == [False] * 3 + [True]


def test_xprof_shows_the_operators(both, tmp_path):
    with viewers.serving(tmp_path, ours=both.recording.folder) as xprof:
        rows = xprof.rows("ours", "framework_op_stats", "operation")

    for name in "aten::conv2d", "aten::convolution_backward", "aten::cos":
        calls = both.recording.spans("cpu_op", name)
        row = rows[name.replace("::", ".")]
        assert row["occurrences"] == len(calls) > 0
        assert row["total_time"] == pytest.approx(sum(call["dur"] for call in calls), rel=0.01)


@pytest.mark.parametrize(
    "command, origin, once_a_step",
    [
        ("train 6", "optimizer", "aten::conv2d"),
        ("infer 200 softmax", "repeating_operators", "aten::softmax"),
        ("train 2", None, None),
        ("infer 2 softmax", None, None),
        ("infer 200 linear", None, None),
    ],
)
def test_a_plain_loop_has_its_iterations_as_steps_or_none(
    job, record, command, origin, once_a_step
):
    recording = record("--pid", job.pid, *ONLY)
    job.do(command)
    steps = recording.stop().spans("step")

    assert len(steps) == (int(command.split()[1]) - 1 if origin else 0)
    assert (recording.report["steps"] or {}).get("origin") == origin
    starts = [span["ts"] for span in recording.spans("cpu_op", once_a_step)]
    for step in steps:
        assert sum(step["ts"] <= start < step["ts"] + step["dur"] for start in starts) == 1


def test_the_callback_comes_and_goes_amid_operators_exceptions_and_forks(job, record):
    job.do("churn")
    try:
        for options in [(), ("--input-shapes",)] * 2:
            recording = record("--pid", job.pid, *ONLY, *options)
            job.do("churned", 3, 100)
            calls = recording.stop().spans("user_annotation", "churn")
            assert sum("unfinished" in call.get("args", {}) for call in calls) <= 2
            assert len(calls) >= 98
    finally:
        outcomes = job.do("calm")

    assert set(outcomes) == {"compute True", "fork True"}


def anonymous_kb(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0])


def test_ten_captures_do_not_add_up(job, record):
    sizes = []
    for capture in range(10):
        recording = record("--pid", job.pid, *ONLY)
        job.do("names", 8000, f"{'long ' * 20}{capture}".replace(" ", "_"))
        recording.stop()
        wait_until(lambda: not job.do("has_callback"))
        sizes.append(anonymous_kb(job.pid))

    assert len({span["name"] for span in recording.spans("user_annotation")}) == 8000
    # Each capture's names take over a megabyte.
    assert sizes[-1] - sizes[1] < 1024


def test_the_flight_recorder_saves_a_slow_step_and_an_open_annotation(job, tmp_path):
    options = ("--pid", job.pid, *ONLY, "--flight-recorder", "1s", "--trigger", "step>2s")
    flight = Flight(tmp_path / "out", *options)
    try:
        job.tell("stall 4")
        hung = flight.next_save()
        job.read()
        last = flight.stop().next_save()
    finally:
        flight.kill()
    assert (hung.why["span"], hung.why["span_open"]) == ("step", True)
    assert hung.spans("epoch")[0]["args"]["unfinished"]
    (epoch,) = last.spans("epoch")
    assert epoch["args"]["earlier_ns"] > 2e9 and epoch["cat"] == "user_annotation"
    assert last.spans("aten::conv2d") and not last.report["lost"]


def test_too_many_names_are_counted_under_one(job, record):
    recording = record("--pid", job.pid, *ONLY)
    job.do("names", 70000, "name")
    recording.stop()

    assert len(recording.spans("user_annotation")) == 70000
    assert recording.spans("user_annotation", "(too many names)")
    assert "too many different names" in recording.source("pytorch")["reason"]


def test_a_killed_ebprof_leaves_no_callback_in_the_job_or_its_child(job, record):
    recording = record("--pid", job.pid, *ONLY)
    assert job.do("has_callback")
    job.do("orphan")
    recording.kill()

    wait_until(lambda: not job.do("has_callback"))
    assert job.do("release_orphan") == 7


def test_read_only_and_dry_run_leave_it_alone(job, record):
    listing = run("--pid", job.pid, "--dry-run").stdout
    recording = record("--pid", job.pid, "--read-only")
    assert not job.do("has_callback")
    source = recording.stop().source("pytorch")

    assert f"pid {job.pid}: the agent, loaded by ptrace, for pytorch" in listing
    assert source["status"] == "unavailable" and "--read-only" in source["reason"]


def loads_by_process(recording):
    return Counter(span["pid"] for span in recording.spans("user_annotation", "load"))


def test_new_workers_are_recorded_from_their_first_item(job, record):
    recording = record("--pid", job.pid, *ONLY)
    epochs = [job.do("epoch", method) for method in ("fork", "fork", "spawn")]
    job.do("children")
    recording.stop()
    workers = [pid for _, pids in epochs for pid in pids]

    assert {total for total, _ in epochs} == {-2 * sum(range(ITEMS))}
    assert loads_by_process(recording) == dict.fromkeys(workers, ITEMS // 2)
    assert "the agent ran in 7 processes" in recording.source("pytorch")["reason"]


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_workers_that_were_there_are_recorded(job, record, method):
    _, workers = job.do("epoch", method, "kept")
    recording = record("--pid", job.pid, *ONLY)
    job.do("epoch", method, "kept")

    assert loads_by_process(recording.stop()) == dict.fromkeys(workers, ITEMS // 2)


def test_a_command_in_a_pid_namespace_is_entered_while_it_imports(tmp_path):
    script = "import torch_training as job\njob.Items(True)[0]\njob.train(3)"
    python = environments.python("pytorch")
    namespace = ["unshare", "--pid", "--fork", "--mount-proc"]
    run("-o", tmp_path, *ONLY, "--", *namespace, python, "-c", script, cwd=environments.PROGRAMS)
    steps = spans(chrome_events(tmp_path), "user_annotation", "Optimizer.step#Adam.step")

    assert len(steps) == 3
    assert all(step["tid"] == step["pid"] != 1 for step in steps)


def test_a_program_that_is_linked_with_it_is_recorded_up_to_its_exit(record):
    (folder,) = environments.python("pytorch").parents[1].glob("lib/*/site-packages/torch/lib")
    flags = [f"-L{folder}", f"-Wl,-rpath,{folder}", "-ltorch_cpu", "-Wl,--allow-shlib-undefined"]
    program = build(environments.PROGRAMS / "torch_client.c", *flags)
    recording = record(*ONLY, "--input-shapes", "--", program).wait()

    shapes = [span["args"]["Input Dims"] for span in recording.spans("cpu_op", "aten::zero_")]
    assert shapes == ["[[8]]"] * 100
    assert recording.source("pytorch")["status"] == "ok"
