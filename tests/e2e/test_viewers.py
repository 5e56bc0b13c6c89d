"""The real Perfetto and the real XProf accept the files, and show what was recorded."""

import collections
import json
import re

import pytest
from harness import wait_until
from readers import nesting, read
from viewers import open_browser, open_perfetto, screenshot, serving
from workloads import AWKWARD_NAMES, STEPS

pytest_plugins = ["workloads"]

STATE_NAMES = {"Running": "running", "R": "runnable"}  # the others are kinds of blocked


@pytest.fixture(scope="module")
def perfetto():
    with open_perfetto() as viewer:
        yield viewer


def unescaped(name):
    """Perfetto 52 decodes a JSON string's escapes only if one of them is a quote."""
    return name if '"' in name else json.loads(f'"{name}"')


def check_slices(perfetto, folder, file_name):
    """Everything loads, with the times and depths that our own reader finds."""
    perfetto.load(folder / file_name)
    assert perfetto.errors() == []
    assert perfetto.broken_tracks() == []

    is_json = file_name.endswith(".json")
    trace = read(folder, "chrome" if is_json else "perfetto")
    rows = perfetto.query(
        "select slice.ts, dur, slice.name, depth, tid from slice"
        " left join thread_track on track_id = thread_track.id left join thread using (utid)"
        " where category is not 'sample' order by slice.ts, depth"
    )
    if is_json:
        rows = [(ts, dur, unescaped(name), depth, tid) for ts, dur, name, depth, tid in rows]
    # Times in JSON count from the start of the capture.
    shift = min(event.start for event in trace.events) - rows[0][0] if is_json else 0
    assert sorted((ts + shift, dur, name) for ts, dur, name, _, _ in rows) == sorted(
        (event.start, event.end - event.start, event.name) for event in trace.events
    )
    for tid in {event.tid for event in trace.events if event.name in ("train", "batch")} - {None}:
        shown = [(depth, name) for _, _, name, depth, t in rows if t == tid and name != "preempted"]
        assert shown == nesting(trace.of_thread(tid))
    assert perfetto.query(
        "select (select count(*) from counter) - (select count(*) from perf_sample)"
    ) == [(sum(map(len, trace.counters.values())),)]


def check_thread_states(perfetto, folder):
    """Perfetto works out from the switches and wakings the states that trace.json lists."""
    shown = collections.defaultdict(list)
    for tid, start, length, state in perfetto.query(
        "select tid, ts, dur, state from thread_state join thread using (utid)"
    ):
        end = start + length if length >= 0 else float("inf")
        shown[tid].append((start, end, STATE_NAMES.get(state, "blocked")))
    states = [event for event in read(folder, "chrome").events if event.cat == "sched"]
    assert {state.name for state in states} == {"running", "runnable", "blocked"}
    for state in states:
        # A waking at the very time of a switch is moved by 1 ns.
        assert state.end - state.start < 2 or any(
            start <= state.start + 1 and state.end <= end and name == state.name
            for start, end, name in shown[state.args["tid"]]
        ), state

    tids = ",".join({str(state.args["tid"]) for state in states})
    on_cpus = perfetto.query(
        f"select tid, ts, cpu from sched join thread using (utid) where tid in ({tids})"
    )
    assert sorted(on_cpus) == sorted(
        (state.args["tid"], state.start, state.args["cpu"])
        for state in states
        if state.name == "running"
    )


def test_perfetto_loads_a_recordings_json(perfetto, logged):
    check_slices(perfetto, logged.folder, "trace.json")
    screenshot(perfetto.browser, "perfetto-json")


def test_perfetto_loads_a_recordings_protobuf(perfetto, logged):
    check_slices(perfetto, logged.folder, "trace.pftrace")
    check_thread_states(perfetto, logged.folder)
    screenshot(perfetto.browser, "perfetto-protobuf")


@pytest.mark.parametrize("file_name", ["trace.json", "trace.pftrace"])
def test_perfetto_shows_the_network_and_a_plugin_beside_the_job(perfetto, exchanged, file_name):
    check_slices(perfetto, exchanged, file_name)
    assert perfetto.query(
        "select distinct parent.name from slice join slice parent on slice.parent_id = parent.id"
        " where slice.category = 'net'"
    ) == [("swap_gradients",)]
    assert perfetto.query("select dur, category from slice where name = 'matmul'") == [
        (10_000_000, "plugin:npu")
    ]
    tracks = perfetto.query(
        "select process.name, track.name || ' ' || ifnull(unit, '')"
        " from process_counter_track track join process using (upid)"
    )
    for owner, pattern in [
        ("exchange", r"TCP sent bytes/s"),
        ("exchange", r".* > 10\.77\.0\.2:7000 RTT ns"),
        ("exchange", r"cpu-time %"),
        ("host", r"wire \(netns \d+\) sent bytes/s"),
        ("host", r"npu: moved bytes/s"),
    ]:
        assert any(p == owner and re.fullmatch(pattern, name.strip()) for p, name in tracks), tracks
    screenshot(perfetto.browser, f"perfetto-network-{file_name}")


def test_perfetto_loads_odd_json(perfetto, synthetic):
    check_slices(perfetto, synthetic, "trace.json")
    assert ("ebprof lost 1,234 events",) in perfetto.query("select name from process")


def test_perfetto_loads_odd_protobuf(perfetto, synthetic):
    check_slices(perfetto, synthetic, "trace.pftrace")
    check_thread_states(perfetto, synthetic)
    assert perfetto.query(
        "select tid, state, min(ts) - trace_start() from thread_state join thread using (utid)"
        " where tid between 100 and 102 group by tid"
    ) == [(100, "Running", 0), (101, "D", 0), (102, "S", 0)]
    assert perfetto.query(
        "select woken.name, iif(irq_context, 'interrupt', waker.name), count(*) from thread_state"
        " join thread woken using (utid) join thread waker on waker_utid = waker.utid group by 1, 2"
    ) == [("loader", "interrupt", 1), ("loader", "stranger", 9), ("trainer", "loader", 10)]
    assert perfetto.query("select dur from slice where name = 'state not measured'") == [(200_000,)]
    processes = perfetto.query("select name from process")
    assert {("ebprof lost 1,234 events",), ("Idle CPU = not a target",)} <= set(processes)


def test_perfetto_would_notice_a_bad_trace(perfetto, tmp_path):
    span = '{"ph":"X","name":"a","pid":1,"tid":1,"ts":%d,"dur":10}'
    (tmp_path / "bad.json").write_text(f'{{"traceEvents":[{span % 0},{span % 5}]}}')
    perfetto.load(tmp_path / "bad.json")
    assert perfetto.errors() == [("slice_drop_overlapping_complete_event", 1)]


@pytest.fixture(scope="module")
def xprof(logged, synthetic, exchanged, tmp_path_factory):
    """Serves each as a run of that name."""
    runs = {"exchanged": exchanged, "logged": logged.folder, "synthetic": synthetic}
    with serving(tmp_path_factory.mktemp("logdir"), **runs) as server:
        assert sorted(server.get("runs")) == list(runs)
        yield server


def step_times_ms(xprof, run):
    """From the overview page's step-time graph."""
    (table,) = (
        t for t in xprof.tool(run, "overview_page") if "steptime_ms_average" in t.get("p", {})
    )
    assert float(table["p"]["steptime_ms_average"]) > 0
    column = [column["id"] for column in table["cols"]].index("stepTimeMs")
    return {row["c"][0]["v"]: row["c"][column]["v"] for row in table["rows"]}


def trace_viewer_events(xprof, run, phase):
    events = xprof.tool(run, "trace_viewer@")["traceEvents"]
    return [event for event in events if event.get("ph") == phase]


def test_xprof_shows_a_recordings_trace_and_step_times(xprof, logged):
    counts = collections.Counter(e["name"] for e in trace_viewer_events(xprof, "logged", "X"))
    for name in ("batch", "forward", "layer", "load"):
        assert counts[name] == sum(scope.name == name for scope in logged.log)
    assert all(counts[f"train {number}"] == 1 for number in range(STEPS))
    assert all(counts[name] == 1 for name in AWKWARD_NAMES)
    assert counts["running"] and counts["blocked"]

    shown = step_times_ms(xprof, "logged")
    assert len(shown) >= STEPS - 2  # it leaves out the first and the last
    for step in read(logged.folder, "chrome").named("train"):
        length = (step.end - step.start) / 1e6
        assert shown.get(f"train {step.args['step_num']}", length) == pytest.approx(length)


def test_xprof_times_empty_steps_and_shows_counters_devices_and_memory(xprof):
    shown = step_times_ms(xprof, "synthetic")
    assert all(shown[f"train {number}"] == pytest.approx(0.9) for number in range(1, 9))

    counts = collections.Counter(e["name"] for e in trace_viewer_events(xprof, "synthetic", "X"))
    assert (counts["gemm"], counts["reply"], counts["lost events"]) == (10, 10, 1)
    counters = {event["name"] for event in trace_viewer_events(xprof, "synthetic", "C")}
    assert counters == {"queue _depth_ [pid 100]", "bytes [pid 200]"}

    pool = xprof.tool("synthetic", "memory_profile")["memoryProfilePerAllocator"]["pool (pid 100)"]
    assert int(pool["profileSummary"]["peakBytesUsageLifetime"]) == 3 * 2**20


def test_xprof_counts_each_operator_once_under_its_type(xprof):
    rows = xprof.rows("synthetic", "framework_op_stats", "operation")
    del rows["IDLE"]
    assert {name: row["type"] for name, row in rows.items()} == {
        "aten.mm": "aten.mm",
        "dense/MatMul": "MatMul",
        "layer_1/Conv": "Conv",
        "dot.4": "dot",
        "‹b›fused/Loop-Fusion": "Loop-Fusion",
    }
    assert {(row["occurrences"], row["total_time"]) for row in rows.values()} == {(10, 50)}


def test_xprof_shows_the_network_beside_the_jobs_spans(xprof):
    spans = {event["name"] for event in trace_viewer_events(xprof, "exchanged", "X")}
    counters = {event["name"] for event in trace_viewer_events(xprof, "exchanged", "C")}
    assert {"swap_gradients", "recv 10.77.0.2:7000", "matmul"} <= spans
    assert {"TCP sent, bytes/s", "cpu-time, %", "npu: moved, bytes/s"} <= counters


def test_a_steady_counter_is_drawn_to_the_end_in_xspace(exchanged):
    trace = read(exchanged, "xspace")
    steps = [event for event in trace.named("train") if event.cat != "plugin:npu"]
    assert trace.counters["rss, bytes"][-1][0] > steps[1].end


# Rows' headings in the trace viewer, which is a frame full of shadow trees.
TEXT_IN_FRAME = """
const text = node => (node.nodeType == Node.TEXT_NODE ? node.data : "") +
    [...node.childNodes, ...(node.shadowRoot?.childNodes ?? [])].map(text).join(" ");
const body = document.querySelector("iframe")?.contentDocument?.body;
return body ? text(body) : "";
"""


def test_xprofs_pages_draw(xprof, logged):
    (trainer,) = {scope.tid for scope in logged.log if scope.name == "train"}
    with open_browser(xprof.port) as browser:

        def page_text():
            return browser.execute_script("return document.body.innerText")

        xprof.show(browser, "logged", "trace_viewer@")
        wait_until(lambda: f"trainer {trainer} state" in browser.execute_script(TEXT_IN_FRAME))
        screenshot(browser, "xprof-trace")

        xprof.show(browser, "exchanged", "trace_viewer@")
        wait_until(lambda: "TCP sent, bytes/s" in browser.execute_script(TEXT_IN_FRAME))
        screenshot(browser, "xprof-network")

        xprof.show(browser, "synthetic", "input_pipeline_analyzer")
        wait_until(lambda: re.search(r"Average:\s+0\.90* ms", page_text()))
        screenshot(browser, "xprof-step-time")

        xprof.show(browser, "synthetic", "overview_page")
        wait_until(lambda: "Source scopes lost 1,234 events" in page_text())
        assert 'a "warning" to <b>show</b>' in page_text()
        screenshot(browser, "xprof-overview")
