"""`ebprof diff` and grouped reports as commands, on traces whose times are chosen."""

import json
import re

import pytest
from harness import ROOT, build, report, run


def write_trace(path, sizes, slowdown=1.0):
    """A step for each batch size, in which "mm" takes 1 ms for each item."""
    events, now = [], 1000
    for size in sizes:
        mm = 1000 * int(size) * slowdown
        spans = [
            ("train", "step", now, mm + 2000, {"batch_size": size}),
            ("forward", "scope", now, mm + 100, {}),
            ("mm", "scope", now + 50, mm, {}),
            *((f"op{i}", "scope", now + mm + 100 + 100 * i, 10 + i, {}) for i in range(12)),
        ]
        keys = ("name", "cat", "ts", "dur", "args")
        events += [dict(zip(keys, span, strict=True), ph="X", pid=1, tid=1) for span in spans]
        now += mm + 2500
    path.write_text(json.dumps(events))
    return path


@pytest.fixture
def traces(tmp_path):
    write_trace(tmp_path / "base", [8] * 20)
    write_trace(tmp_path / "slow", [8] * 35, slowdown=1.25)
    write_trace(tmp_path / "sweep", [16, 8, "8", 128, 8.0, 16])
    (tmp_path / "other").write_text('[{"name":"x","ph":"X","ts":1,"dur":5,"pid":1,"tid":1}]')
    return lambda line: run(*line.split(), check=False, cwd=tmp_path)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("diff base base", 0, "No regression past 10%"),
        ("diff slow base", 0, "Shrank"),
        ("diff base slow", 3, "step 'train' takes 12.0 ms against 10.0 ms (+20.0%)"),
        ("diff base slow --threshold 22.5", 3, "'forward' takes 10.1 ms a step"),
        ("diff base slow --threshold 30%", 0, "No regression past 30%"),
        ("diff base --baseline 0.01s", 0, "No regression"),
        ("diff slow --baseline 10ms", 3, "a baseline of 10.0 ms"),
        ("diff slow --baseline 10ms --step mm", 0, "No regression"),
        ("diff base --baseline 12", 2, "has no unit"),
        ("diff base slow --baseline 12ms", 3, "same, against the baseline"),
        ("diff base base --baseline 9ms", 3, "a baseline of 9.00 ms"),
        ("diff base base --baseline=10ms", 0, "No regression"),
        ("diff base other --baseline 1s", 1, "no finished step"),
        ("diff --baseline 12ms", 2, "needs two inputs"),
        ("diff base", 2, "needs two inputs"),
        ("diff base slow --threshold -5", 2, "not a percentage"),
        ("diff base slow --threshold nan", 2, "not a percentage"),
        ("diff base slow --threshold 10ms", 2, "not a percentage"),
        ("diff base slow --step typo", 1, "matches no span in 'base'"),
        ("diff base other", 1, "nothing to compare"),
        ("diff base missing", 1, "missing"),
        ("report base --group-by size", 2, "there are: batch_size"),
        ("report base missing", 1, "missing"),
    ],
)
def test_the_answer_and_the_exit_status(traces, line, status, message):
    result = traces(line)
    assert result.returncode == status, result.stderr
    assert message in (result.stderr if status in (1, 2) else result.stdout)
    assert status not in (1, 2) or not result.stdout


def test_diff_as_json(traces):
    result = traces("diff base slow --json")
    answer = json.loads(result.stdout)
    assert (result.returncode, answer["result"]) == (3, "regression")
    assert [op["name"] for op in answer["ops"] if op["regression"]] == ["forward", "mm"]
    mm = answer["ops"][1]
    assert (mm["base_ns"], mm["new_ns"], mm["change_pct"], mm["per"]) == (8e6, 1e7, 25, "step")
    assert (mm["base"]["count"], mm["new"]["count"]) == (20, 35)


def write_turns(path, turns, steps, **factors):
    """Each turn loads, and then computes in a step, if there are `steps`."""
    events, now = [], 0
    for turn in turns:
        load, big, small = (
            turn * usual * factors.get(name, 1)
            for name, usual in (("load", 2000), ("big", 9000), ("small", 40))
        )
        spans = [("load", "op", now, load), ("big", "op", now + load + 2, big)]
        spans.append(("small", "op", now + load + big + 3, small))
        spans += [("train", "step", now + load + 1, big + small + 3)] * steps
        keys = ("name", "cat", "ts", "dur")
        events += [dict(zip(keys, span, strict=True), ph="X", pid=1, tid=1) for span in spans]
        now += load + big + small + 10
    path.write_text(json.dumps(events))
    return path


@pytest.mark.parametrize("steps", [False, True])
@pytest.mark.parametrize("name", ["load", "big", "small"])
@pytest.mark.parametrize(
    "turns",
    [([1], [1]), ([1] * 2, [1] * 3), ([1] * 50, [1] * 7), (range(1, 21), range(1, 21))],
    ids=["once", "few", "unequal", "growing"],
)
def test_a_change_without_noise_is_exact(tmp_path, turns, name, steps):
    base = write_turns(tmp_path / "base", turns[0], steps)
    new = write_turns(tmp_path / "new", turns[1], steps, **{name: 1.15})
    result = run("diff", base, new, "--json", "--threshold=14", check=False)
    answer = json.loads(result.stdout)
    changes = {op["name"]: op["change_pct"] for op in answer["steps"] + answer["ops"]}
    changes.pop("train", None)
    assert (result.returncode, changes) == (3, {"load": 0, "big": 0, "small": 0} | {name: 15})
    assert run("diff", base, new, "--threshold=16").stdout.startswith("No regression")


def test_a_sweep_within_one_input(traces):
    groups = json.loads(traces("report sweep --group-by batch_size --json").stdout)["groups"]
    counts = [(group["value"], group["steps"]["count"]) for group in groups]
    assert counts == [("8", 3), ("16", 2), ("128", 1)]
    text = traces("report sweep --group-by batch_size").stdout
    assert re.search(r"Total per step +Category +8 +16 +128\n", text)
    assert re.search(r"mm +scope +8.00 ms +16.0 ms +128 ms\n", text)


def test_inputs_side_by_side(traces):
    text = traces("report slow base --sort self --top 1").stdout
    assert re.search(
        r"Self per step +Category +slow +base\nmm +scope +10.0 ms +8.00 ms\n\(14", text
    )


def test_many_values_without_steps_are_rows(tmp_path):
    span = {"name": "copy", "ph": "X", "pid": 1, "tid": 1}
    events = [span | {"ts": 100 * i, "dur": i, "args": {"bytes": i}} for i in range(1, 21)]
    events.append(span | {"name": "all", "cat": "step", "ts": 0, "dur": 3000})
    (tmp_path / "copies").write_text(json.dumps(events))
    text = run("report", tmp_path / "copies", "--group-by", "bytes").stdout
    assert re.search(r"Span +Category +bytes +Count.*\ncopy .* 20 +1 +20.0 us", text)


def test_one_input_by_self_time(traces):
    ops = json.loads(traces("report base --json --sort self --top 2").stdout)["ops"]
    assert [op["name"] for op in ops] == ["mm", "train"]
    assert re.search(r"Most self time.*\nmm +scope +20 +160 ms +80%", traces("report base").stdout)


def test_recordings_by_their_labels(tmp_path):
    program = build(ROOT / "tests/verdicts/programs/fixed_work.c")
    folders = [tmp_path / name for name in "abc"]
    for folder, size in zip(folders, (10, 9, 10), strict=True):
        options = ["--sources", "scopes", "--format", "none", "--label", f"size={size}"]
        run("-o", folder, *options, "--", program, 7, size)
    nine, ten = json.loads(run("report", *folders, "--group-by", "size", "--json").stdout)["groups"]
    assert (nine["value"], nine["inputs"], ten["value"], ten["inputs"]) == ("9", [1], "10", [0, 2])
    apart = [op for folder in folders[::2] for op in report(folder)["ops"]]
    assert len(ten["ops"]) == 23
    for op in ten["ops"]:
        for key in ("count", "total_ns", "self_ns"):
            assert op[key] == sum(part[key] for part in apart if part["name"] == op["name"])


@pytest.mark.parametrize(
    ("line", "page"), [("diff base slow", "diff.md"), ("report base slow", "sweeps.md")]
)
def test_every_key_is_documented(traces, line, page):
    keys = set(re.findall(r'"(\w+)": ', traces(f"{line} --json").stdout)) - {"step", "scope"}
    manual = (ROOT / "docs" / page).read_text() + (ROOT / "docs/sweeps.md").read_text()
    assert "schema" in keys
    assert keys - set(re.findall(r"`(\w+)(?:\[\])?`", manual)) == set()
