"""Chrome JSON as an input: its forms, its kinds of event, and what is wrong with bad files."""

import gzip
import json
import math
import re
import subprocess

import pytest
import readers
from chrome_traces import event, span, title, totals
from harness import EBPROF, PATIENCE, ROOT, report, run

EVENTS = [
    title("thread", "main"),
    span("outer é😀", 10, 30.5, size=3),
    event("B", "inner", 12),
    event("E", "inner", 20.001),
    span("last", 50, 1),
]
TOTALS = {"outer é😀": (1, 30500), "inner": (1, 8001), "last": (1, 1000)}
BARE = json.dumps(EVENTS, ensure_ascii=False, indent=1)
OBJECT = f'{{"traceEvents": {BARE}, "displayTimeUnit": "ms"}}'
# What the importer hands to yajl at a time.
CHUNK = 64 * 1024


@pytest.fixture
def write(tmp_path):
    def write(content, name="input"):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def exported(path, phases="Xi"):
    events = json.loads(run("export", path, "-o", "-").stdout)["traceEvents"]
    return [item for item in events if item["ph"] in phases]


def refusal(path):
    result = run("report", path, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


FORMS = {
    "object": OBJECT,
    "bare": BARE,
    "unterminated": BARE[:-1],
    "unterminated with a comma": BARE[:-2] + ",\n",
    "trailing commas": OBJECT.replace("\n]", ",\n]").replace('"ms"', '"ms",'),
    "trailing comma far from its bracket": BARE[:-1] + "," + " " * 3 * CHUNK + "]",
    "comma far from its event": BARE.replace("},\n {", "}," + " " * CHUNK + "{"),
    # An XSpace may begin with the same two bytes as each of these.
    "a line end first": "\n" + OBJECT,
    "a line end before an array": "\n" + BARE,
    "two line ends first": "\n\n" + OBJECT,
    "CRLF": OBJECT.replace("\n", "\r\n"),
    "byte-order mark": OBJECT.encode("utf-8-sig"),
    "UTF-16": OBJECT.encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + OBJECT).encode("utf-16-be"),
    "UTF-16 with no mark": OBJECT.encode("utf-16-le"),
    "gzip": gzip.compress(OBJECT.encode()),
    "gzip members": gzip.compress(OBJECT[:40].encode()) + gzip.compress(OBJECT[40:].encode()),
    "padded gzip": gzip.compress(OBJECT.encode()) + bytes(512),
    "gzip and a line end": gzip.compress(OBJECT.encode()) + b"\n",
    "numbers as strings": re.sub(r": ([\d.]+)", r': "\1"', OBJECT),
    "exponents": OBJECT.replace("30.5", "3.05E+1").replace("20.001", "20001e-3"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same(write, form):
    result = report(write(FORMS[form]))
    assert totals(result) == TOTALS
    assert (result["events"], result["lost"], result["truncated"]) == (3, 0, False)
    assert result["duration_ns"] == 41_000 and result["warnings"] == []
    assert [(thread["tid"], thread["name"]) for thread in result["threads"]] == [(1, "main")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_nothing_depends_on_where_a_chunk_ends(write, encoding):
    one = '{"ph":"X","name":"a\\u00e9😀\\q\\"","ts":1,"dur":2,"args":{"v":-Infinity,"w":[1,],},},'
    # Each event moves on by one byte against any power of two.
    one = one.ljust(len(one) + 129 - len(one.encode()))
    path = write(("[" + one * 70_000 + "]").encode(encoding))
    assert totals(report(path)) == {'aé😀\\q"': (70_000, 140_000_000)}


def test_a_pipe_will_do_and_a_gzipped_capture(write):
    piped = run("report", "-", "--json", input=FORMS["gzip members"], text=False)
    assert totals(json.loads(piped.stdout)) == TOTALS
    capture = ROOT / "tests/data/format-1.ebprof"
    assert report(write(gzip.compress(capture.read_bytes()))) == report(capture)


def test_a_file_that_is_cut_off_keeps_its_whole_events(write):
    data = OBJECT.encode()
    last = data.index(b'"last"')
    for size in last, last + 3, data.index(b"50", last) + 1:
        result = report(write(data[:size]))
        assert result["truncated"] and result["lost_unknown"]
        assert totals(result) == {name: TOTALS[name] for name in TOTALS if name != "last"}
        assert result["warnings"] == [f"the JSON breaks off at byte {size}"]
    result = report(write(gzip.compress(BARE[:-1].encode())[:-8]))
    assert result["truncated"] and totals(result) == TOTALS
    assert "cut off at byte 25" in refusal(write(data[:25]))


def test_times_since_1970_keep_their_nanoseconds(write):
    path = write(
        '[{"ph":"B","name":"a","ts":1790000000123456.789},{"ph":"E","ts":1.790000000123456791e15}]'
    )
    result = report(path)
    assert totals(result) == {"a": (1, 2)}
    assert result["start_unix_ns"] == 1790000000123456789


@pytest.mark.parametrize(("usual", "stray"), [(1790000000000000, 0), (0, 1790000000000000)])
def test_a_time_on_another_clock_does_not_stretch_the_trace(write, usual, stray):
    strays = [span("stray", stray, 1), event("B", "half", stray)]
    result = report(write(strays + [span("a", usual + n, 1) for n in range(3)]))
    assert (totals(result), result["duration_ns"], result["lost"]) == ({"a": (3, 3000)}, 3000, 2)
    assert result["start_unix_ns"] == (usual * 1000 or None)


def test_the_clock_may_come_after_the_events_and_times_may_be_negative(write):
    events = [span("early", -5.5, 2), span("late", 1, 1)]
    path = write({"traceEvents": events, "baseTimeNanoseconds": 1790000000000000001})
    result = report(path)
    assert (result["start_unix_ns"], result["duration_ns"]) == (1789999999999994501, 7500)
    assert result["clock_anchor"] == "its baseTimeNanoseconds"
    assert [(item["name"], item["ts"]) for item in exported(path)] == [("early", 0), ("late", 6.5)]


def test_an_unknown_start_is_never_1970(write, tmp_path):
    path = write(OBJECT)
    assert report(path)["start_unix_ns"] is None and "Started" not in run("report", path).stdout
    run("export", path, "-f", "chrome,xspace", "-o", tmp_path / "out")
    assert not re.search("baseTime|base_unix", (tmp_path / "out/trace.json").read_text())
    (space,) = readers.xspace_files(tmp_path / "out")
    assert space.parent.name == "undated" and b"profile_start_time" not in space.read_bytes()
    assert report(tmp_path / "out")["start_unix_ns"] is None


def test_pairs_join_in_any_order_and_take_the_arguments_of_both(write):
    events = [
        event("B", "a", 1, first=1, both="begin"),
        event("B", "b", 2),
        event("B", "a", 3, tid=2),
        {"ph": "E", "pid": 1, "tid": 1, "ts": 4},
        event("E", "a", 8, both="end"),
        event("E", "a", 16, tid=2),
    ]
    for order in events, events[::-1]:
        found = [(e["name"], e["dur"], e.get("args")) for e in exported(write(order))]
        assert found == [("a", 7, {"first": 1, "both": "end"}), ("b", 2, None), ("a", 13, None)]


def test_halves_of_pairs_are_told(write):
    events = [
        event("E", "began before", 1),
        event("B", "outer", 2),
        event("B", "lost its end", 3),
        event("E", "outer", 6),
        event("B", "goes on", 7),
        event("i", "mark", 17),
    ]
    path = write(events)
    found = {e["name"]: (e["dur"], "args" in e) for e in exported(path, "X")}
    assert found == {"outer": (4, False), "lost its end": (3, True), "goes on": (10, True)}
    assert report(path)["warnings"] == [
        "skipped 1 end with no begin",
        "found no end for 2 of the spans; those are unfinished",
    ]


@pytest.mark.parametrize("outer_first", [True, False])
def test_of_equal_spans_the_inner_has_the_self_time(write, outer_first):
    events = [span("whole", 0, 9), span("part", 1, 2)]
    twins = [span(name, 10, 5) for name in ("outer", "middle", "inner")]
    result = report(write(events + twins if outer_first else events[::-1] + twins[::-1]))
    self_ns = {op["name"]: op["self_ns"] for op in result["ops"]}
    assert (self_ns["outer"], self_ns["middle"], self_ns["inner"]) == (0, 0, 5000)


def test_async_spans_join_by_id_across_threads(write):
    events = [
        event("b", "get", 1) | {"id": "0x1"},
        event("b", "get", 2) | {"id": "0x2"},
        event("b", "get", 3, pid=2) | {"id": "0x1"},
        event("n", "headers", 4) | {"id": "0x1"},
        event("e", "get", 11, tid=2) | {"id": "0x1"},
        event("e", "get", 22) | {"id": "0x2"},
        event("e", "get", 33, pid=2) | {"id": "0x1"},
        event("b", "local", 1) | {"id2": {"local": 7}},
        event("b", "local", 2) | {"id2": {"local": 8}},
        event("e", "local", 6) | {"id2": {"local": 7}},
        event("e", "local", 9) | {"id2": {"local": 8}},
        event("S", "old", 5) | {"id": 9},
        event("F", "old", 45, tid=3) | {"id": 9},
    ]
    found = sorted((e["name"], e.get("dur", 0)) for e in exported(write(events)))
    assert found == [
        *[("get", 10), ("get", 20), ("get", 30), ("headers", 0)],
        *[("local", 5), ("local", 7), ("old", 40)],
    ]


def test_instants_and_counters(write):
    events = [
        *(event(phase, "mark", 1) for phase in "iIR"),
        *(event("i", "mark", 2) | {"s": scope} for scope in "pg"),
        event("C", "memory", 1, heap=5, stack="2"),
        event("C", "memory", 2, heap=math.nan),
        event("C", "memory", 3, heap=-1.5),
        event("C", "queue", 1, value=4) | {"id": 3},
    ]
    result = report(write(events))
    assert [(i["name"], i["count"]) for i in result["instants"]] == [("mark", 5)]
    found = {c["name"]: (c["samples"], c["non_finite"], c["last"]) for c in result["counters"]}
    assert found == {"memory heap": (3, 1, -1.5), "memory stack": (1, 0, 2), "queue[3]": (1, 0, 4)}


def test_ids_that_are_text_collide_with_no_number(write):
    tids = ["Main Thread", "worker", 0, -1, 2**40, 2**40 + 1, 0x40000000, 0x40000001, 0x40000002]
    result = report(write([span("work", 0, 5, pid="game", tid=tid) for tid in tids]))
    names = {thread["tid"]: thread["name"] for thread in result["threads"]}
    assert len(names) == len(tids) and {"Main Thread", "worker"} < set(names.values())
    assert [names[tid] for tid in tids[-3:]] == [None] * 3
    assert [process["name"] for process in result["processes"]] == ["game"]
    assert result["ops"][0]["self_ns"] == 5000 * len(tids)


def test_arguments_keep_their_values(write):
    values = {"big": 2**64 - 1, "low": -(2**63), "real": 0.1, "yes": True, "text": "12"}
    nested = {"a": [1, {"b": None, 'c"': "d\n"}], "e": {}}
    odd = {"nan": math.nan, "inf": math.inf, "minus": -math.inf, "none": None, "nested": nested}
    (found,) = exported(write([span("a", 0, 1, **values, **odd)]))
    assert json.loads(found["args"].pop("nested")) == nested
    assert found["args"] == values | {"nan": "NaN", "inf": "Infinity", "minus": "-Infinity"}


def test_text_that_is_not_json_or_utf8_stays_text(write):
    path = write(b'[{"ph":"X","ts":0,"dur":1,"name":"\xff C:\\users\t\x1b[2J","args":{"a":-nan}}]')
    assert list(totals(report(path))) == ["\ufffd C:\\users\t\x1b[2J"]
    assert "\x1b" not in run("report", path).stdout


def test_what_is_skipped_is_counted_and_said(write):
    bad = [
        *(3, None, [], {"name": "no phase"}),
        *(span("a", "soon", 1), span("a", 1e30, 1), span("a", math.nan, 1)),
        *(span("a", 1, -1), event("X", "a", 1)),
        event("C", "c", 1, value="full"),
    ]
    unread = [event("P", "sample", 1), event("s", "flow", 1), event("f", "flow", 2)]
    wide = span("wide", 0, 1, **{f"k{n}": n for n in range(35)}, text="")
    wide["args"]["k0"] = "x" * 3_000_000
    path = write([*bad, *unread, wide])
    result = report(path)
    assert (result["events"], result["lost"]) == (1, len(bad))
    assert [warning.split()[1] for warning in result["warnings"]] == ["4", "3", "2", "1", "1"]
    assert re.findall(r"\d+ \w+", result["sources"][0]["reason"])[:3] == [
        *("2 flow", "4 arguments", "1 tail")
    ]
    text = run("report", path).stdout
    assert "LOST 10 events" in text and "--buffer-size" not in text
    assert exported(path)[0]["args"]["k0"] == "x" * 2**20


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"ts": @}', "invalid char"),
        ('{"ts" @', "invalid char"),
        ('{"name": "no quote@', "a quote is missing"),
        ('{"args": {"a": ' + "[" * 256 + "@", "nests more than 256 deep"),
        ('{"ph": "i"} @', "after array element"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_malformed_file_gets_its_offset_and_the_cause(write, bad, cause, encoding):
    sign = "\n" if "quote" in bad else "[" if "deep" in cause else "{" if "after" in cause else "@"
    good = "[" + (json.dumps(span("é😀", 1, 2), ensure_ascii=False) + ",\n") * 2000
    before = (good + bad[: bad.index("@")]).encode(encoding)
    message = refusal(write((good + bad.replace("@", sign) + "}]").encode(encoding)))
    assert f"malformed at byte {len(before)} (line 2001): " in message and cause in message
    assert "cut it off there" in message
    assert totals(report(write(before))) == {"é😀": (2000, 4_000_000)}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"name": "a package"}', 'JSON, but not a trace: it has no "traceEvents"'),
        ('{"traceEvents": 3}', 'it has no "traceEvents" array'),
        ("[1, 2, 3]", '3 items with no "ph"'),
        ('[{"ph": "X", "ts": 1790000000123456789, "dur": 1}]', "no time in microseconds"),
        ('{"traceEvents": []}', "a trace with no events"),
        (BARE + BARE, "trailing garbage"),
        ('[{"ts": ' + "1" * 3 * CHUNK + "}]", "thousands of digits"),
        ("name,ts\n", "trace or an XSpace: at byte 0 it has 'name,ts'"),
        ("", "is empty"),
        (b"PK\3\4", "zip archive"),
        (FORMS["gzip"][:-8] + bytes(8), "damaged gzip data"),
        (FORMS["gzip"][:10], "gzip data that is cut off"),
        (gzip.compress(b"[" + bytes(9), 0)[:16], "cut off at byte 1"),
    ],
    ids=range(13),
)
def test_what_is_no_trace_is_refused(write, content, words):
    assert words in refusal(write(content))


def test_a_folder_stands_for_its_one_trace(write):
    folder = write(FORMS["gzip"], "run [1]/worker.pt.trace.json.gz").parent
    assert totals(report(folder)) == TOTALS
    write(OBJECT, "run [1]/other.json")
    message = refusal(folder)
    assert "holds 2 traces" in message and "other.json" in message and "worker.pt" in message
    assert "holds no capture.ebprof" in refusal(write("", "empty/notes.txt").parent)


def test_an_export_never_replaces_its_input(write):
    path = write(OBJECT, "theirs/trace.json")
    for source, target in (path, path), (path, path.parent), (path.parent, path):
        assert "is the input" in run("export", source, "-o", target, check=False).stderr
    run("export", path.parent)
    assert path.read_text() == OBJECT
    assert totals(report(path.parent / "trace.json.traces/trace.json")) == TOTALS


def test_the_text_suits_a_trace(write):
    text = run("report", write([event("C", "only", 1, cat="net", value=1)])).stdout
    assert "Imported 0 ns" in text
    assert not re.search("--func|none lost|Recorded|Running", text)


@pytest.mark.parametrize("name", ["folded", "folded-off-cpu", "pprof", "pstats", "hta"])
def test_a_format_that_has_nothing_to_show_says_why(write, tmp_path, name):
    result = run("export", write(OBJECT), "-f", name, "-o", f"{tmp_path}/out/", check=False)
    assert result.returncode == 1 and re.search("needs (stack|Python|work)", result.stderr)


def test_diff_takes_traces_and_a_step(write):
    base, slow = (
        write([span("frame", 100 * n, dur + n % 3 / 10) for n in range(100)], name)
        for name, dur in (("base", 50), ("slow", 70))
    )
    assert run("diff", base, base, "--step", "frame", check=False).returncode == 0
    assert run("diff", base, slow, "--step", "frame", check=False).returncode == 3


def test_a_trace_need_not_fit_in_memory():
    pair = event("B", "a", 1, text="x" * 1000), event("E", "a", 1), span("b", 1, 1, text="y" * 1000)
    block = (json.dumps(pair * 1000)[1:-1] + ",").encode()
    command = ["prlimit", f"--data={64 * 2**20}", EBPROF, "report", "-", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.writelines([b"[", *[block] * 70])
        output, _ = process.communicate(timeout=PATIENCE)
    assert json.loads(output)["events"] == 140_000
