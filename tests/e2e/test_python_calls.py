"""What --python-calls records."""

import collections
import os
import pstats
import subprocess

import pytest
import pythons
from harness import Recording, Target, report, run
from python_calling import (
    BOTH_KINDS,
    OPTIONS,
    PROGRAM,
    calls,
    evaluate,
    interpreter,
    lacks_nothing,
    python_calls,
    stats_of,
)


@pytest.fixture(scope="module", params=BOTH_KINDS)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def session(release, tmp_path_factory):
    """One recording of `work`, beside cProfile's, and of threads that call `leaves`."""
    folder = tmp_path_factory.mktemp("calls")
    target, recording = Target(interpreter(release), PROGRAM), None
    try:
        evaluate(target, f"save_cprofile('{folder}/cprofile')")
        woken, asleep = evaluate(target, "block(7), block(0)")
        recording = Recording(folder / "out", "--pid", target.pid, *OPTIONS)
        evaluate(target, "work()")
        evaluate(target, f"unblock({woken})")
        started = evaluate(target, "in_new_thread(5)")
        recording.stop()
        vars(recording).update(
            release=release,
            cprofile=pstats.Stats(f"{folder}/cprofile").stats,
            main=target.pid,
            woken=woken,
            asleep=asleep,
            started=started,
        )
        yield recording
    finally:
        target.kill()
        if recording:
            recording.kill()


def marks(span):
    args = span.get("args", {})
    return args.get("began_earlier", False), args.get("unfinished", False)


def left_open(recording, *tids):
    """But for the `print` of the last answer, which may not have returned yet."""
    spans = [span for span in python_calls(recording) if span["tid"] in tids and marks(span)[1]]
    return [span["name"] for span in spans if "print" not in span["name"]]


def counts_below_work(stats):
    """For each caller and callee, the calls with and without recursion."""
    wanted, counts = [key for key in stats if key[2] == "work"], {}
    for caller in wanted:
        for callee, row in stats.items():
            if caller in row[4]:
                counts[caller, callee] = row[4][caller][:2]
                wanted += [callee] if callee not in wanted else []
    return counts


def test_counts_and_callers_are_those_of_cprofile(session):
    ours, theirs = stats_of(session), session.cprofile
    # Other threads call `leaf` too, and the program's own loop calls some builtins.
    expected = {
        edge: count for edge, count in counts_below_work(theirs).items() if edge[0][2] != "leaf"
    }
    found = {edge: count for edge, count in counts_below_work(ours).items() if edge[0][2] != "leaf"}
    assert len(expected) > 70 and found == expected
    for key, row in theirs.items():
        if key[0] == str(PROGRAM) and key[2] != "leaf":
            assert ours[key][:2] == row[:2], key
    assert lacks_nothing(session), session.source("python")


def test_times_add_up(session):
    stats = {key[2]: row for key, row in stats_of(session).items()}
    (work,) = calls(session, "work")
    assert stats["work"][3] == pytest.approx(work["dur"] / 1e6)
    outermost = max(span["dur"] for span in calls(session, "fibonacci")) / 1e6
    assert stats["fibonacci"][2] == pytest.approx(outermost) == stats["fibonacci"][3]
    assert stats["ping"][2] + stats["pong"][2] == pytest.approx(stats["ping"][3])


def test_a_span_has_the_qualified_name_file_and_line(session):
    areas = calls(session, "area" if session.release == "3.10" else "Shape.area")
    line = PROGRAM.read_text().splitlines().index("    def area(self):") + 1
    assert [span["args"] for span in areas] == [{"file": str(PROGRAM), "line": line}] * 20


def test_threads_that_were_blocked_or_start_later_are_recorded(session):
    leaves = collections.Counter(span["tid"] for span in calls(session, "leaf"))
    assert (leaves[session.woken], leaves[session.started]) == (7, 5)


def test_calls_that_are_open_at_either_end_are_marked(session):
    waits = {span["tid"]: marks(span) for span in calls(session, "wait_for")}
    assert waits == {session.woken: (True, False), session.asleep: (True, True)}
    names = [
        span["name"].split(".")[-1]
        for span in python_calls(session)
        if span["tid"] == session.asleep
    ]
    assert names == ["_bootstrap", "_bootstrap_inner", "run", "wait_for", "wait", "wait"]
    assert left_open(session, session.main, session.started, session.woken) == ["<module>"]


def test_own_hooks_hear_what_they_hear_without_ebprof(start, record, release):
    def converse(target, during):
        evaluate(target, "sys.setprofile(listen), sys.settrace(listen)")
        recording = during()
        answers = [evaluate(target, "hear_leaves(), sys.getprofile() is sys.gettrace() is listen")]
        if recording:
            assert len(calls(recording.stop(), "leaf")) == 2
        answers.append(evaluate(target, "hear_leaves(), sys.setprofile(None), sys.settrace(None)"))
        return answers

    alone, watched = (start(interpreter(release), PROGRAM) for _ in range(2))
    recording = record("--pid", watched.pid, *OPTIONS)
    assert evaluate(watched, "under_own_hooks()") == evaluate(alone, "under_own_hooks()")
    assert len(calls(recording.stop(), "leaf")) == 24
    assert lacks_nothing(recording), recording.source("python")
    assert left_open(recording, watched.pid) == ["<module>"]

    heard = converse(watched, lambda: record("--pid", watched.pid, *OPTIONS))
    assert heard == converse(alone, lambda: None)
    assert ["line", "leaf"] in heard[0][0] and ["c_call", "leaf"] in heard[0][0] and heard[0][1]


def test_a_forked_child_is_recorded_from_its_first_call(start, record, release):
    target = start(interpreter(release), PROGRAM)
    recording = record("--pid", target.pid, *OPTIONS)
    one, other = evaluate(target, "in_child(9, sys.exit), in_child(4, os._exit)")
    recording.stop()
    assert collections.Counter(span["pid"] for span in calls(recording, "leaf")) == {
        one: 9,
        other: 4,
    }
    assert {span["pid"] for span in calls(recording, "in_child")} == {target.pid, one, other}
    assert lacks_nothing(recording), recording.source("python")


def test_a_command_is_recorded_from_its_first_line(tmp_path, release):
    (tmp_path / "sitecustomize.py").write_text("def own(): pass\nown()")
    script = "import sys\ndef first(): pass\nfirst()\nprint(sys.path, sys.modules['sitecustomize'])"
    # The shell runs one Python as a child, and becomes the other.
    command = ["sh", "-c", '"$0" -c "$1"; exec "$0" -c "$1"', interpreter(release), script]
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    alone = subprocess.check_output(command, env=environment, text=True)
    result = run("-o", tmp_path / "out", *OPTIONS, "--", *command, env=environment)
    assert result.stdout.startswith(alone)
    ended = report(tmp_path / "out")
    counts = {op["name"]: op["count"] for op in ended["ops"]}
    assert (counts["own"], counts["first"]) == (2, 2)
    assert {source["status"] for source in ended["sources"]} == {"ok"}, ended["sources"]


def test_a_subinterpreter_runs_and_is_left_out(start, record, release):
    target = start(interpreter(release), PROGRAM)
    recording = record("--pid", target.pid, *OPTIONS)
    assert evaluate(target, "in_subinterpreter()") is None
    assert (len(calls(recording.stop(), "leaf")), calls(recording, "apart")) == (2, [])
    assert target.finish() == 0


@pytest.mark.parametrize(
    "obstacle, reason",
    [
        ("[sys.monitoring.use_tool_id(tool, 'own') for tool in (3, 4, 5)]", "leave one free"),
        ("sys.addaudithook(lambda event, _: 'monitoring' in event and 1 / 0)", "audit hook"),
    ],
)
def test_a_python_that_cannot_be_hooked_gives_the_reason(start, record, obstacle, reason):
    target = start(interpreter("3.13"), PROGRAM)
    evaluate(target, obstacle)
    recording = record("--pid", target.pid, *OPTIONS[:3])
    assert "ebprof" not in evaluate(target, "list(map(sys.monitoring.get_tool, range(6)))")
    assert reason in recording.stop().source("python")["reason"]


def test_a_target_without_python_is_left_alone(start, record):
    target = start("sh", "-c", "echo ready; read line")
    recording = record("--pid", target.pid, "--python-calls", "--sources", "sched").stop()
    source = recording.source("python")
    assert source["status"] == "unavailable" and "no CPython" in source["reason"]
    assert "loading the agent" not in recording.stderr


def test_dry_run_lists_the_hook_and_read_only_refuses_it(start):
    target = start(pythons.DEBIAN, PROGRAM)
    listing = run("--pid", target.pid, "--python-calls", "--dry-run").stdout
    assert "a profile hook on each Python thread" in listing
    assert not evaluate(target, "is_hooked()")
    refusal = run("--pid", target.pid, "--python-calls", "--read-only", check=False)
    assert refusal.returncode == 2 and "--read-only" in refusal.stderr
