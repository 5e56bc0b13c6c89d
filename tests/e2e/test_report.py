"""The summary and `ebprof report`, on recordings of work whose shape is known."""

import json
import re
import statistics

import pytest
from harness import ROOT, Recording, Target, build, own_ops, run

STEPS = 20
MS = 1_000_000
# The target's clock and the time-stamp counter may disagree by this share.
CLOCK_ERROR = 0.01


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A recording of whole steps, an odd name, and a last step that never ends."""
    target = Target(build("report_target.c"))
    try:
        folder = tmp_path_factory.mktemp("report") / "out"
        recording = Recording(folder, "--pid", target.pid, "--label", "batch=32")
        recording.pid = target.pid
        recording.train_ns = int(target.ask(f"train {STEPS}"))
        target.ask("odd 0")
        assert target.ask("hang 0") == "hanging"
        return recording.stop()
    finally:
        target.kill()


def op(report, name):
    (found,) = (entry for entry in report["ops"] if entry["name"] == name)
    return found


def test_ops_agree_with_the_trace(trained):
    durations = sorted(round(span["dur"] * 1000) for span in trained.spans(name="load"))
    load = op(trained.report, "load")
    assert (load["cat"], load["count"], load["unfinished"]) == ("io", STEPS, 0)
    assert load["total_ns"] == load["wall_ns"] == load["self_ns"] == sum(durations)
    assert load["mean_ns"] == sum(durations) // STEPS
    assert load["p50_ns"] == statistics.median_low(durations)
    assert load["p99_ns"] == load["max_ns"] == durations[-1]
    assert load["min_ns"] == durations[0] >= 2 * MS * (1 - CLOCK_ERROR)


def test_nesting_and_recursion_count_each_moment_once(trained):
    report = trained.report
    train, load, descend = (op(report, name) for name in ("train", "load", "descend"))
    assert descend["count"] == 5 * STEPS
    assert descend["total_ns"] > descend["wall_ns"] == descend["self_ns"]
    assert train["self_ns"] == train["total_ns"] - load["total_ns"] - descend["wall_ns"]
    assert report["categories"]["scope"] == descend["wall_ns"]
    assert "sched" not in report["categories"]


def test_an_unfinished_step_is_counted_but_not_timed(trained):
    steps = trained.report["steps"]
    assert (steps["count"], steps["unfinished"]) == (STEPS + 1, 1)
    assert steps["min_ns"] >= 3 * MS * (1 - CLOCK_ERROR)
    assert steps["mean_ns"] * STEPS <= trained.train_ns * (1 + CLOCK_ERROR)
    assert re.search(rf"^train +{STEPS + 1} .* 1 unfinished$", trained.summary, re.M)


def test_counters_instants_and_labels(trained):
    report = trained.report
    (queue,) = trained.counters("queue")
    assert (queue["name"], queue["samples"], queue["total"]) == ("queue", STEPS, sum(range(STEPS)))
    assert (queue["min"], queue["last"]) == (0, STEPS - 1)
    assert report["instants"] == [{"name": "tick", "cat": "scope", "count": STEPS}]
    assert report["labels"] == {"batch": "32"}
    assert report["metadata"] == [{"pid": trained.pid, "key": "model", "value": "tiny"}]
    assert [process["pid"] for process in report["processes"]] == [trained.pid]


def test_thread_states_agree_with_the_trace(trained):
    (thread,) = trained.report["threads"]
    assert (thread["tid"], thread["name"]) == (trained.pid, "report_target")
    for state in ("running", "runnable", "blocked"):
        spans = trained.spans("sched", state)
        assert thread[f"{state}_ns"] == sum(round(span["dur"] * 1000) for span in spans) > 0
    measured = thread["running_ns"] + thread["runnable_ns"] + thread["blocked_ns"]
    assert measured <= trained.report["duration_ns"]


def test_an_odd_name_stays_text(trained):
    assert op(trained.report, '\033[2J"日本\\\n\ufffd')["count"] == 1
    for text in (trained.summary, run("report", trained.folder).stdout):
        assert '\\x1b[2J"日本\\\\x0a\ufffd' in text
        assert "\033" not in text


def test_every_key_is_documented(trained):
    def keys(value):
        if isinstance(value, list):
            return set().union(*map(keys, value))
        return set(value).union(*map(keys, value.values())) if isinstance(value, dict) else set()

    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    documented = set(re.findall(r"[`.](\w+)(?:\[\])?`", manual))
    assert keys({**trained.report, "labels": {}, "categories": {}}) - documented == set()


def test_another_span_can_be_the_step(trained):
    report = json.loads(run("report", trained.folder, "--json", "--step", "descend").stdout)
    assert (report["steps"]["count"], report["steps"]["unfinished"]) == (STEPS, 0)
    assert report["categories"]["step"] == op(trained.report, "descend")["wall_ns"]
    assert op(report, "train")["cat"] == "scope"
    assert "--step 'typo' matches no span" in run("report", trained.folder, "--step=typo").stdout


def test_the_input_may_be_a_file_or_a_pipe(trained):
    capture = trained.folder / "capture.ebprof"
    assert json.loads(run("report", "--json", "--", capture).stdout) == trained.report
    piped = run("report", "-", "--json", input=capture.read_bytes(), text=False)
    assert json.loads(piped.stdout) == trained.report


def test_a_cut_capture_says_so(trained, tmp_path):
    cut = tmp_path / "cut.ebprof"
    cut.write_bytes((trained.folder / "capture.ebprof").read_bytes()[:-1])
    assert trained.report["truncated"] is False
    assert json.loads(run("report", cut, "--json").stdout)["truncated"] is True
    text = run("report", cut).stdout
    assert "TRUNCATED" in text
    assert "none lost" not in text


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "needs an input"),
        (["-", "-"], 2, "only one input can be"),
        (["a", "--sort", "size"], 2, "give total, self"),
        (["a", "--jsno"], 2, "did you mean --json?"),
        (["missing"], 1, "missing"),
    ],
)
def test_bad_input_gets_one_line(arguments, status, message, tmp_path):
    result = run("report", *arguments, check=False, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (status, "")
    (line,) = result.stderr.splitlines()
    assert message in line


def test_what_was_not_recorded_is_null(start, record):
    target = start(build("report_target.c"))
    recording = record("--pid", target.pid, "--sources", "scopes", "--format", "none")
    target.ask("descend 1")
    report = recording.stop().report
    assert [thread["running_ns"] for thread in report["threads"]] == [None]
    assert (report["steps"]["count"], report["steps"]["mean_ns"]) == (0, None)
    assert [report[key] for key in ("network", "pcie", "gpus", "ranks")] == [None] * 4
    assert report["verdict"]["primary"] == "unknown"
    assert "sched" in report["verdict"]["recommendations"][0]


def test_thread_states_alone_come_with_a_hint(start, record):
    target = start(build("report_target.c", "-DEBPROF_DISABLE"))
    recording = record("--pid", target.pid, "--format", "none")
    target.ask("train 2")
    assert f"'ebprof list --pid {target.pid}'" in recording.stop().summary
    assert own_ops(recording.report) == []


def test_more_events_than_fit_in_memory(start, record):
    count = 1_000_000
    target = start(build("report_target.c"))
    recording = record("--pid", target.pid, "--sources", "scopes", "--format", "none")
    target.ask(f"flood {count}")
    report = recording.stop().report
    flood, drop = op(report, "flood"), op(report, "drop")
    assert drop["count"] + report["lost"] == count
    assert flood["self_ns"] == flood["total_ns"] - drop["total_ns"]
    assert drop["min_ns"] <= drop["p50_ns"] <= drop["p99_ns"] <= drop["max_ns"]
    assert [path.name for path in recording.folder.iterdir()] == ["capture.ebprof"]
