"""`report --html`: the page in a real browser, its size, and its file."""

import json
import os
import resource
import shutil
import stat
import subprocess

import pytest
from harness import BUILD, PATIENCE, ROOT, report, run
from html_page import Page, blocks_of, data_of
from selenium.webdriver import Keys
from viewers import open_browser, screenshot
from workloads import linked_to_exporters

KEPT = ROOT / "tests/data"
HOST = KEPT / "format-1-host.ebprof"
NOBODY = 65534
# EBPROF_HTML_STEPS=500000 makes it 100 million events.
HUGE_STEPS = int(os.environ.get("EBPROF_HTML_STEPS", 3000))

# How far down a thread's track its first two rows of spans are, and a flame graph's third row.
FIRST_ROW, SECOND_ROW, THIRD_FRAME = 21, 38, 45


@pytest.fixture(scope="module")
def browser():
    with open_browser(port=0) as opened:
        yield opened


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, or that of a capture. Nothing may be logged or requested while it is used."""
    pages = []

    def opened(path):
        if path.suffix != ".html":
            run("report", path, "--html", path := tmp_path / "report.html")
        pages.append(Page(browser, path))
        return pages[-1]

    yield opened
    assert not pages[-1].problems()


def synthetic(folder, *arguments):
    program = linked_to_exporters(ROOT / "tests/e2e/synthetic_page.c")
    path = folder / "synthetic.html"
    with path.open("wb") as file:
        subprocess.run([program, *map(str, arguments)], stdout=file, check=True, timeout=PATIENCE)
    return path


@pytest.fixture(scope="module")
def huge(tmp_path_factory):
    return synthetic(tmp_path_factory.mktemp("huge"), "huge", HUGE_STEPS)


def cell(value):
    return "–" if value is None else str(value)


def test_the_ranks_are_listed_with_the_latest_first(show):
    capture = KEPT / "format-1-ranks.ebprof"
    late, rows = report(capture)["ranks"][1], show(capture).table("#ranks")
    assert len(rows) == 3
    assert (rows[0]["Rank"], rows[0]["Host"]) == ("1", "node1")
    assert rows[0]["Late by"] == str(late["lateness_ns"])
    assert rows[0]["Late because of"] == "cpu_compute in forward"


@pytest.mark.parametrize("name", ["1-host", "1-gpu-work", "1-hang", "1-pytorch", "up-xla"])
def test_the_figures_are_those_of_the_json(show, name):
    (capture,) = KEPT.glob(f"*-{name}.*")
    expected, page = report(capture), show(capture)
    screenshot(page.browser, f"html-{name}")

    verdict = expected["verdict"]
    assert page.text(".headline") == f"{verdict['primary']} {verdict['headline']}"
    assert page.texts("#verdict > .columns li") == verdict["evidence"] + verdict["recommendations"]
    assert [(row["Source"], row["Status"], row["Events"]) for row in page.table("#recording")] == [
        (source["name"], source["status"], cell(source["events"])) for source in expected["sources"]
    ]
    if len(expected["ops"]) > 20:
        page.press("#operations", f"Show all {len(expected['ops'])}")
    columns = {"Category": "cat", "Count": "count", "Total": "wall_ns", "Self": "self_ns"}
    columns |= {"Mean": "mean_ns", "p50": "p50_ns", "p99": "p99_ns", "Max": "max_ns"}
    shown = page.table("#operations") if expected["ops"] else []
    assert [[row[title] for title in columns] for row in shown] == [
        [cell(op[key]) for key in columns.values()] for op in expected["ops"]
    ]


def test_the_flame_graphs_hold_all_the_sampled_time(tmp_path):
    path = tmp_path / "report.html"
    both = run("report", KEPT / "format-1-python.ebprof", "--html", path, "--json")
    samples, flames = json.loads(both.stdout)["samples"], data_of(path)["flames"]
    for kind in "on_cpu", "off_cpu":
        nodes = flames[kind]["nodes"]
        assert nodes[2] == sum(nodes[3::4]) == samples[kind]["total_ns"] > 0


def test_connections_and_pcie_faults(show):
    expected, page = report(HOST), show(HOST)
    (flow,), (row,) = expected["network"]["flows"], page.table("#connections")
    assert (row["Peer"], row["Sent"]) == (flow["peer"], str(flow["sent_bytes"]))
    assert page.texts("#pcie .faulty code") == ["0000:00:01.0"]
    assert page.texts("#pcie .faulty + ul code") == ["0000:01:00.0"]
    assert expected["pcie"]["findings"][0]["text"] in page.text("#pcie .alert.bad")
    assert {"Network", "PCIe"} <= {
        text.rstrip("0123456789") for text in page.texts(".group > summary")
    }


def test_the_timeline_follows_mouse_and_keyboard(show):
    page = show(HOST)
    track = page.track("exchange")
    assert page.in_view() == "1.20 s"
    assert page.tip(track, 0.75, FIRST_ROW).startswith("trainDuration408 ms")

    page.do(page.point_at(track, 0.75, FIRST_ROW).double_click())
    assert page.in_view() == "449 ms"
    assert "step_num: 18" in page.tip(track, 0.5, FIRST_ROW)
    page.do(page.point_at(track, 0.1, FIRST_ROW).click_and_hold().move_by_offset(700, 0).release())
    assert "step_num: 17" in page.tip(track, 0.5, FIRST_ROW)
    page.type(".tracks", "dddddd")
    assert "step_num: 18" in page.tip(track, 0.5, FIRST_ROW)
    page.type(".tracks", "0w")
    assert page.in_view() == "840 ms"

    page.control_wheel(track, -120)
    assert page.in_view() == "563 ms"
    ruler = page.find(".ruler canvas")
    half = ruler.size["width"] // 2
    page.do(page.point_at(ruler, 0.25, 15).click_and_hold().move_by_offset(half, 0).release())
    assert page.in_view() in ("281 ms", "282 ms")
    page.press("#steps", "Step 17")
    assert "step_num: 17" in page.tip(track, 0.5, FIRST_ROW)

    page.type("#timeline input", "shaped")
    assert page.texts(".track:not([hidden]) .label span") == ["eth0 shaped rate"]


def test_operations_sort_and_filter(show):
    page = show(HOST)
    for descending in True, False:
        page.press("#operations", "Mean")
        *means, unfinished = (row["Mean"] for row in page.table("#operations"))
        assert means == sorted(means, key=int, reverse=descending)
        assert unfinished == "–"
    page.type("#operations input", "GRAD")
    assert [row["Name"] for row in page.table("#operations")] == ["swap_gradients"]


def test_a_flame_graph_of_spans_zooms_and_searches(show):
    page = show(HOST)
    flame = page.find(".flame canvas")
    assert page.texts("#flame .tabs button") == ["Spans"]
    assert page.tip(flame, 0.9, THIRD_FRAME).startswith("recv ")
    page.do(page.point_at(flame, 0.1, THIRD_FRAME).click())
    assert page.text("#flame output").startswith("train: 873 ms")
    assert page.tip(flame, 0.9, THIRD_FRAME).startswith("train")
    page.type(".flame", Keys.ARROW_DOWN)
    assert page.text("#flame output").startswith("swap_gradients: 795 ms")
    page.type("#flame input", "recv")
    assert page.text("#flame output").startswith("Matches: 739 ms")


def test_python_frames_alone_keep_the_time_of_native_ones(show):
    capture = KEPT / "format-1-python.ebprof"
    on_cpu, page = report(capture)["samples"]["on_cpu"], show(capture)
    function = on_cpu["python_functions"][0]
    share = f"{function['total_ns'] / on_cpu['total_ns']:.0%}"
    page.type("#flame input", function["name"])
    for tab, kinds in ("On CPU", "pythonnative"), ("On CPU, Python", "python"):
        page.press("#flame", tab)
        assert page.text("#flame .key").removesuffix("kernel") == kinds
        assert page.text("#flame output").endswith(f", {share}")


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("</script><img src=x onerror=alert(1)>", None),
        ("<!--<script>", None),
        ("__proto__", None),
        ('\u2028\u202e\x1b"\\&lt;', '\\u2028\\u202e\\x1b"\\&lt;'),
    ],
)
def test_names_stay_text(show, tmp_path, name, shown):
    page, shown = show(synthetic(tmp_path, "named", name)), shown or name
    assert page.text("h1") == page.table("#operations")[0]["Name"] == shown
    for part in ".alerts", ".label", "#threads", "#gpus", "#connections", "#pcie", "#recording":
        assert shown in page.text(part)
    assert f"{shown}: {shown}" in page.tip(
        page.find(".area canvas:not(.group:first-child *)"), 0.5, SECOND_ROW
    )
    assert page.tip(page.find(".flame canvas"), 0.5, THIRD_FRAME).startswith(shown)
    assert (len(page.texts("script")), page.texts("img")) == (2, [])


def test_doubts_come_first_and_a_gap_is_not_zero(show, tmp_path):
    page = show(synthetic(tmp_path, "named", "thing"))
    assert page.texts("main > :first-child .alert b") == [
        "Lost at least 1,234 events",
        "Truncated.",
        "Source thing is partial:",
        "Warning:",
    ]
    assert "8 GT/s x4 of 16 GT/s x16degraded2 errors" in page.text("#pcie .faulty")
    plot = page.find(".plot canvas")
    assert "Value7" in page.tip(plot, 0.25, 20) and page.is_blue(plot, 0.25)
    assert "not measured" in page.tip(plot, 0.75, 20) and not page.is_blue(plot, 0.75)


def test_the_policy_refuses_scripts_and_requests(browser, tmp_path):
    page = Page(browser, synthetic(tmp_path, "long"))
    fetch = "fetch('data:,').then(() => arguments[0]('fetched'), () => arguments[0]('refused'))"
    assert browser.execute_async_script(fetch) == "refused"
    assert page.problems()

    path = tmp_path / "tampered.html"
    path.write_text((tmp_path / "synthetic.html").read_text() + "<script>window.ran = 1</script>")
    page = Page(browser, path)
    assert page.problems() and browser.execute_script("return window.ran") is None


def test_64_bit_times_are_exact(show, tmp_path):
    page = show(synthetic(tmp_path, "long"))
    assert [row["Total"] for row in page.table("#operations")] == [str(2**60 + 5), str(2**60 + 1)]
    assert "Start2,305,843,009.213693955 s" in page.tip(page.track("thread"), 0.6, 12)


def test_a_huge_timeline_fits_and_every_span_is_counted(huge):
    assert huge.stat().st_size < 5_000_000
    assert (BUILD / "embedded/report.html").stat().st_size < 120_000  # BUDGET_PAGE
    timeline = data_of(huge)["timeline"]
    tracks = {(track["kind"], track["tid"]): track["rows"] for track in timeline["tracks"]}
    rows = [list(blocks_of(row)) for track in tracks.values() for row in track]
    summed = timeline["other_states"]["events"] + timeline["other_spans"]["events"]
    made = HUGE_STEPS * 203 + 1999 * 51 + 100_000 + 600
    assert sum(count for row in rows for _, _, count, _ in row) + summed == made

    # The steps in focus have every span, in a track that is merged elsewhere.
    ops = list(blocks_of(tracks["thread", 100][1]))
    assert len(ops) < HUGE_STEPS * 100 / 4
    assert timeline["slowest"] == [77_000_000, 80_000_000]
    for first, last in timeline["slowest"], timeline["median"]:
        assert [count for start, _, count, _ in ops if first <= start < last] == [1] * 100
    covered = sum(figures[0] if figures else length for _, length, _, figures in ops)
    assert covered == (HUGE_STEPS + 2) * 500_000

    others = timeline["other_states"]
    assert others["means"][:499] == [others["tracks"]] * 499 and not any(others["means"][501:])


def test_a_huge_page_keeps_peaks_and_says_what_it_reduced(show, huge):
    page = show(huge)
    screenshot(page.browser, "html-huge")
    reduced = page.text("#reduced")
    for words in (
        "hatched blocks",
        "The slowest step has every span",
        "only summed up",
        "no plot for 2,881 counters",
        '"On CPU" merges',
    ):
        assert words in reduced
    assert "smaller operations did not fit" in page.text("#operations")

    track = page.track("thread")
    assert "× op" in page.tip(track, 0.5, SECOND_ROW)
    page.press("#timeline", "Slowest step")
    page.type(".tracks", "wwwwww")
    assert page.tip(track, 0.519, SECOND_ROW).startswith("opDuration15.0 µs")

    page.press("#timeline", "All")
    page.type("#timeline input", "spiky")
    plot = page.track("spiky")
    assert "peak 9.00k" in page.text(".track:not([hidden]) .label")
    assert "not measured" in page.tip(plot, 0.6, 20) and not page.is_blue(plot, 0.6)


def test_it_fits_a_narrow_dark_screen(show, browser):
    screen = {"width": 380, "height": 800, "deviceScaleFactor": 2, "mobile": False}
    dark = {"features": [{"name": "prefers-color-scheme", "value": "dark"}]}
    light = show(HOST).find("body").value_of_css_property("color")
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", dark)
    try:
        page = show(HOST)
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 380
        assert page.find("body").value_of_css_property("color") != light
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})


def test_the_file_is_the_invokers_alone_and_replaces_only_a_page(tmp_path):
    path = tmp_path / "new folder/report.html"
    for _ in range(2):
        done = run(
            "report", HOST, "--html", path, env={"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}
        )
        assert (path.stat().st_uid, stat.S_IMODE(path.stat().st_mode)) == (NOBODY, 0o600)
        assert f"open '{path}'" in done.stdout
    with HOST.open("rb") as capture:
        assert run("report", "-", "--html", "-", stdin=capture).stdout == path.read_text()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (". --html capture.ebprof", "is not an HTML page"),
        ("capture.ebprof --html ./capture.ebprof", "is the input"),
        ("--html trace.json capture.ebprof", "is not an HTML page"),
        (". --html .", "takes the name of a file"),
        (". --html - --json", "--json takes standard output"),
        (". trace.json --html trace.json", "is the input"),
        (". --html a.html --group-by batch", "--group-by 'batch'"),
        (". --html a.html --top 3", "sorts and filters"),
    ],
)
def test_bad_usage_changes_nothing(tmp_path, arguments, complaint):
    shutil.copy(HOST, tmp_path / "capture.ebprof")
    (tmp_path / "trace.json").write_text("[]")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    refused = run("report", *arguments.split(), cwd=tmp_path, check=False)
    assert (refused.returncode, refused.stdout) == (2, "") and complaint in refused.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def write_sweep(path, sizes, names):
    events = []
    for number, size in enumerate(sizes):
        place = {"ph": "X", "pid": 1, "tid": 1, "ts": number * 10_000}
        events.append(place | {"name": "train", "cat": "step", "dur": 9000, "args": {"n": size}})
        events += [
            place | {"name": name, "ts": place["ts"] + 20 * i + 1, "dur": 1 + number % 10}
            for i, name in enumerate(names)
        ]
    path.write_text(json.dumps(events))
    return path


def test_inputs_and_groups_stand_side_by_side(show, tmp_path):
    hostile = "</script><img src=x>"
    first = write_sweep(tmp_path / "first", [8, hostile, 8], ["mm"])
    last = write_sweep(tmp_path / "last", [16], ["mm", hostile])
    path = tmp_path / "sweep.html"
    printed = run("report", first, last, "--group-by", "n", "--html", path, "--json").stdout
    assert [group["value"] for group in json.loads(printed)["groups"]] == ["8", "16", hostile]

    page = show(path)
    screenshot(page.browser, "html-sweep")
    groups = [(row["n"], row["Steps"]) for row in page.table("#sweep")]
    assert groups == [("8", "2"), ("16", "1"), (hostile, "1")]
    figures = [(row["Name"], row["8"], row["16"]) for row in page.table(".figures")]
    assert figures[1:] == [("mm", "2000", "1000"), (hostile, "–", "1000")]
    page.press("#sweep", "Self per step")
    assert page.table(".figures")[0]["8"] == "8998000"
    assert "about the last input" in page.text("main > .alert") and not page.texts("img")


def test_a_sweep_keeps_to_its_bytes(tmp_path):
    sizes = [f"{n}" + "<" * 100 for n in range(120)]
    trace = write_sweep(tmp_path / "trace", sizes, [f"op{i}" for i in range(300)])
    run("report", trace, "--group-by", "n", "--html", tmp_path / "a.html")
    sweep = data_of(tmp_path / "a.html")["sweep"]
    assert len(json.dumps(sweep, separators=(",", ":")).replace("<", r"\u003c")) < 100_000
    assert (sweep["groups"]["total"], sweep["ops"]["total"]) == (101, 301)
    assert len(sweep["ops"]["items"][0][2]) == len(sweep["groups"]["items"]) < 101


def test_a_failure_leaves_the_old_page_and_nothing_else(tmp_path):
    old = tmp_path / "old.html"
    old.write_text("<!DOCTYPE html>old")

    def limit_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    full = run("report", HOST, "--html", old, check=False, preexec_fn=limit_size)
    assert full.returncode == 1 and "File too large; give --html another place" in full.stderr
    missing = run("report", tmp_path / "none", "--html", tmp_path / "a/b.html", check=False)
    assert missing.returncode == 1
    assert list(tmp_path.iterdir()) == [old] and old.read_text() == "<!DOCTYPE html>old"
