"""The Python package's scopes, as a later `ebprof --pid` sees them."""

import subprocess
import sys

import pytest
import python_package
import readers
from harness import PROGRAMS, Recording, Target, run

PROGRAM = PROGRAMS / "package/scoped.py"
ONLY = ("--sources", "scopes")
USES = "plain mistakes introspection values signals fork threads tasks generators".split()


@pytest.fixture(scope="module")
def python():
    """The interpreter, and where the package is."""
    return sys.executable, python_package.site()


@pytest.fixture(scope="module")
def target(python):
    started = Target(python[0], "-Xdev", PROGRAM, env=python_package.environment(python[1]))
    yield started
    try:
        assert started.finish() == 0
    finally:
        started.kill()


@pytest.fixture(scope="module")
def recording(target, tmp_path_factory):
    """Of every use, each of which has also run with nothing attached."""
    assert [target.ask(use) for use in ["enabled", *USES]] == ["False", *["None"] * len(USES)]
    made = Recording(tmp_path_factory.mktemp("scoped") / "out", "--pid", target.pid, *ONLY)
    try:
        assert [target.ask(use) for use in ["enabled", *USES]] == ["True", *["None"] * len(USES)]
        return made.stop()
    finally:
        made.kill()


@pytest.fixture(scope="module")
def trace(recording):
    return readers.read(recording.folder, "chrome")


def holds(outer, inner):
    return outer.start <= inner.start and inner.end <= outer.end


def args_of(trace, name):
    return [event.args for event in trace.named(name)]


class TestOnEachRelease:
    def test_blocks_and_decorators_nest_on_their_thread(self, trace, target):
        assert readers.nesting(trace.of_thread(target.pid))[:17] == [
            *enumerate(["train", "made early", "decorated early"]),
            (2, "moment"),
            *enumerate(["train", "by keyword", "n"]),
            *enumerate(["raising", "raising function"]),
            *enumerate(["recursion"] * 3),
            *enumerate(["made early"] * 2),
            *[(0, "method")] * 2,
            (0, "class method"),
        ]
        assert args_of(trace, "train") == [{"step_num": 7, "epoch": 1}, {"step_num": 8}]
        assert args_of(trace, "by keyword") + args_of(trace, "n") == [{"x": 1}, {"name": "arg"}]
        assert args_of(trace, "pickled") == [{"k": 1}]
        assert [value for _, value in trace.counters["depth"]] == [2.5, 4]

    def test_everything_ends_and_nothing_is_lost(self, recording):
        report = recording.report
        assert (report["steps"]["count"], report["lost"]) == (2, 0)
        assert not any(op["unfinished"] for op in report["ops"])
        assert {(each["key"], each["value"]) for each in report["metadata"]} == {("layers", "12")}

    def test_any_value_is_an_argument(self, trace):
        assert args_of(trace, "numbers") == [
            {"int": -5, "big": 2**64 - 1, "huge": str(-(2**70)), "vast": "<int of 16610 bits>"}
            | {"float": 0.5, "bool": True}
        ]
        assert args_of(trace, "texts") == [
            {"text": 'é"', "lone": r"a\udc80", "nul": r"a\x00b", "long": "é" * 198 + "..."}
            | {"none": "None", "raw": r"b'\xff'"}
        ]
        assert args_of(trace, "others") == [
            {"hostile": "<Hostile>", "path": "/a", "colour": "Colour.RED"}
        ]
        assert args_of(trace, "list") == [{"items": "[1, a, [<Hostile>]]"}]
        assert args_of(trace, r"name\udc80") == [{f"k{i}": i for i in range(16)}]

    def test_threads_can_share_a_scope(self, trace):
        tids = {event.tid for event in trace.named("shared")}
        assert len(tids) == 4
        for tid in tids:
            assert (
                readers.nesting(trace.of_thread(tid))
                == [*enumerate(["shared", "inside shared"])] * 200
            )

    def test_a_block_that_is_open_at_a_fork_is_the_parents(self, trace, target):
        assert [event.tid for event in trace.named("across fork")] == [target.pid]
        (child,) = trace.named("in child")
        assert child.tid != target.pid

    def test_only_a_block_that_can_be_suspended_leaves_its_thread(self, trace, target):
        leave = ["request", "task", "helper, await", "stacked", "stream", "across yield"]
        stay = ["no await", "helper, no await", "batches", "before yield", "consumer", "helper"]
        tids = {name: {event.tid for event in trace.named(name)} for name in leave + stay}
        assert tids == dict.fromkeys(leave, {None}) | dict.fromkeys(stay, {target.pid})

    def test_tasks_that_share_a_scope_each_end_their_own(self, trace):
        tasks = sorted(trace.named("task"), key=lambda event: event.start)
        assert sorted(tasks, key=lambda event: event.end) == [tasks[0], tasks[2], tasks[1]]
        for number, task in enumerate(tasks):
            assert holds(task, *trace.named(f"began {number}"))
            assert holds(task, *trace.named(f"ending {number}"))

    def test_a_generator_is_timed_only_while_it_runs(self, trace):
        assert len(trace.named("batches")) == 4
        assert not any(holds(span, *trace.named("consuming")) for span in trace.named("batches"))

    def test_blocks_that_straddle_an_attach_or_a_detach(self, target, record):
        target.ask("enter")
        first = record("--pid", target.pid, *ONLY)
        target.ask("enter")
        target.ask("leave_oldest")
        first.stop()
        assert ends(first) == {"straddling": (1, 1)}

        target.ask("enter")
        second = record("--pid", target.pid, *ONLY)
        for command in "enter", "leave_oldest", "leave_oldest", "leave_oldest":
            target.ask(command)
        assert ends(second.stop()) == {"straddling": (1, 0)}
        trace = readers.read(second.folder, "chrome")
        assert [holds(*trace.named("straddling"), left) for left in trace.named("left")] == [
            True,
            True,
            False,
        ]


def ends(recording):
    return {op["name"]: (op["count"], op["unfinished"]) for op in recording.report["ops"]}


def test_numpys_scalars_are_numbers_and_its_arrays_are_not_read(target, record):
    assert target.ask("numpy_values") == "None"
    recording = record("--pid", target.pid, *ONLY)
    assert target.ask("numpy_values") == "None"
    trace = readers.read(recording.stop().folder, "chrome")
    assert args_of(trace, "numpy") == [{"step_num": 9, "f": 0.5, "b": True, "u": 3}]
    assert args_of(trace, "array") == [{"a": "<ndarray [2, 3] int8>", "wide": 2, "type": "float16"}]
    assert [value for _, value in trace.counters["numpy"]] == [1.5]


def test_the_package_is_typed_and_has_the_programs_version():
    (metadata,) = python_package.site().glob("ebprof-*.dist-info/METADATA")
    assert metadata.parent.name == "{}-{}.dist-info".format(*run("--version").stdout.split())
    assert "Requires-Dist" not in metadata.read_text()
    assert {"py.typed", "_native.pyi"} <= {path.name for path in metadata.parents[1].glob("*/*")}


ELSEWHERE = "import os; os.uname = lambda u=os.uname(): type(u)((*u[:4], 'aarch64'))"
DO_NOTHING = """
import ebprof
with ebprof.step("a", 1), ebprof.scope("b", c=1):
    ebprof.instant("d"), ebprof.counter("e", 1), ebprof.metadata("f", 1)
print(ebprof.scope("g")(abs) is abs, ebprof.enabled())
try:
    ebprof.start("logs")
except ebprof.Error as error:
    print(error)
"""


def test_on_another_platform_it_needs_no_compiler_and_does_nothing(tmp_path):
    wheel = python_package.backend("build_wheel", python_package.copy_sources(tmp_path), ELSEWHERE)
    assert wheel.name.endswith("-py3-none-any.whl")
    output = subprocess.check_output(
        [sys.executable, "-c", ELSEWHERE + DO_NOTHING], env=python_package.environment(wheel)
    )
    assert output == b"True False\nebprof records only CPython on x86-64 Linux\n"
