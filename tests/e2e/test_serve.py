"""`ebprof serve`: what its calls return."""

import contextlib
import json
import time
import urllib.parse
import urllib.request

import pytest
import serving
import viewers
from harness import PATIENCE, build, report, run, wait_until
from plugins import DEVICE, plugin
from readers import read_xspace, xspace_class, xspace_files, xstats
from serving import FOR_EVER, message, profile_request, refusal, trace_of, xspace_of

serve = serving.serve
SCOPES = ["--sources", "scopes"]


@pytest.fixture
def job(start):
    """It does `work COUNT` when it is told."""
    return start(build("scoped.c"))


@pytest.fixture
def stepper(start):
    return start(build("watched.c"))


def work_in_a_profile(server, job, count, **fields):
    call = server.begin_profile(FOR_EVER, session_id="mine", **fields)
    server.wait_for("recording ")
    job.ask(f"work {count}")
    server.terminate("mine")
    return call.result()


def categories(reply):
    return {event.cat for event in trace_of(reply).events} - {"ebprof"}


def test_xprof_captures_from_it_and_shows_the_spans(serve, stepper, tmp_path):
    server = serve("--pid", stepper.pid)
    with contextlib.closing(viewers.XProf(tmp_path)) as xprof:

        def press_the_button(**query):
            query = urllib.parse.urlencode({"service_addr": server.address, **query})
            url = f"{xprof.url}/data/plugin/profile/capture_profile?{query}"
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(url, b"", timeout=PATIENCE) as reply:
                assert reply.status == 200

        def names(name):
            return {event.get("name") for event in xprof.tool(name, "trace_viewer@")["traceEvents"]}

        press_the_button(duration=500, session_id="good", tpu_ebprof_pid=stepper.pid)
        (good,) = tmp_path.glob("plugins/profile/good/*")
        saved = good.read_bytes()
        assert "earlier" in names("good")
        press_the_button(session_id="good", tpu_ebprof_pid=1)
        assert good.read_bytes() == saved
        press_the_button(session_id="bad", tpu_ebprof_pid=1)
        (why,) = (name for name in names("bad") if "recorded nothing" in str(name))
        assert "process 1 is not among this server's targets" in why
        assert why in json.dumps(xprof.tool("bad", "overview_page"))
    (words,) = tmp_path.glob("plugins/profile/bad/*.error.txt")
    assert words.read_text().strip() in why


def test_terminate_ends_a_profile_with_its_data(serve, job, tmp_path):
    server = serve("--pid", job.pid, *SCOPES)
    request = profile_request(FOR_EVER, {"override_hostname": "other/name"}, session_id="mine")
    root = str(tmp_path).encode()
    request.MergeFromString(bytes([5 << 3 | 2, len(root)]) + root)
    call = server.begin("Profile", request, "tensorflow.ProfileResponse")
    server.wait_for("recording ")
    job.ask("work 25")
    server.terminate("another")
    job.ask("work 25")
    server.terminate("mine")
    reply = call.result()
    assert len(trace_of(reply).named("work")) == 50 and not reply.empty_trace
    assert xspace_class().FromString(xspace_of(reply)).hostnames == ["other_name"]
    assert not list(tmp_path.iterdir())
    assert "capture 1 for 127.0.0.1:" in server.log

    status, words = refusal(server.profile, FOR_EVER, session_id="another")
    assert status == "CANCELLED" and "stopped before the recording began" in words
    assert server.stop() == 0 and "capture 2" not in server.log


def test_the_start_is_kept_and_the_duration_is_limited(serve, job):
    server = serve("--pid", job.pid, *SCOPES, "--max-duration", "200ms")
    wanted = time.time_ns() + 700_000_000
    reply = server.profile(60_000, {"start_timestamp_ns": wanted}, emit_xspace=True)
    space = xspace_class().FromString(reply.xspace)
    (times,) = (xstats(p, p.stats) for p in space.planes if p.name == "Task Environment")
    assert times["profile_start_time"] >= wanted - 1_000_000 and not reply.tool_data
    assert times["profile_stop_time"] - times["profile_start_time"] == 200_000_000
    assert any("the server's limit of 200" in warning for warning in space.warnings)
    late = {"start_timestamp_ns": wanted + 3600 * 10**9}
    assert "set the two hosts' clocks alike" in refusal(server.profile, 100, late)[1]


def test_tracer_levels_narrow_the_sources(serve, job):
    server = serve("--pid", job.pid, "--sources", "scopes,sched")

    def at(level):
        options = {"version": 1, "host_tracer_level": level, "python_tracer_level": 1}
        return work_in_a_profile(server, job, 3, options=options)

    assert categories(at(3)) == {"scope", "sched"}
    assert categories(at(1)) == {"scope"}
    status, words = refusal(server.profile, 100, {"version": 1, "device_tracer_level": 1})
    assert status == "INVALID_ARGUMENT" and "leave none of this server's sources" in words
    keys = {"tpu_cpu_perf_counter_profile_events": "page-faults"}
    assert refusal(server.profile, keys=keys)[0] == "PERMISSION_DENIED"


def test_each_capture_opens_the_plugin_unless_it_asks_for_no_devices(serve, job):
    server = serve("--pid", job.pid, *SCOPES, "--plugin", plugin(DEVICE))
    for level, requests in (1, 2000), (0, 0), (1, 2000):
        options = {"version": 1, "host_tracer_level": 1, "device_tracer_level": level}
        reply = work_in_a_profile(server, job, 1, options=options)
        assert len(trace_of(reply).named("request")) == requests


def test_counter_options_become_counters_and_never_probes(serve, stepper):
    server = serve("--pid", stepper.pid, "--sources", "counters")
    keys = {
        "tpu_cpu_perf_counter_profile_events": "task-clock, page-faults",
        "tpu_cpu_perf_counter_configs": "3:1:my-switches",
        "tpu_cpu_perf_counter_interval_ms": 100,
        "gpu_max_callback_api_events": 5,
    }
    counters = trace_of(server.profile(500, keys=keys)).counters
    (switches,) = (samples for name, samples in counters.items() if "my-switches" in name)
    assert sum(value for _, value in switches) > 0 and len(switches) <= 8
    assert any("task-clock" in name for name in counters)
    for key, value in [
        ("profile_events", "sched:sched_switch"),
        ("profile_events", "msr/tsc/"),
        ("configs", "1:2:a-tracepoint"),
        ("configs", "0:5:a-breakpoint"),
    ]:
        status, words = refusal(server.profile, keys={f"tpu_cpu_perf_counter_{key}": value})
        assert status == "PERMISSION_DENIED" and "not a counter that a caller may" in words


def test_monitor_gives_the_verdict(serve, stepper):
    server = serve("--pid", stepper.pid, "--sources", "scopes,sched")
    request = message("tensorflow.MonitorRequest")(duration_ms=400, timestamp=True)
    date, verdict, *rest = server.call(
        "Monitor", request, "tensorflow.MonitorResponse"
    ).data.splitlines()
    assert date.startswith(time.strftime("Timestamp: %Y-"))
    assert verdict.split(":")[0] in ("idle", "cpu_compute", "cpu_contention", "unknown")
    assert any(line.split()[:1] == ["earlier"] for line in rest)


def test_xprof_takes_snapshots_of_continuous_profiling(serve, job, tmp_path):
    from xprof.api.continuous_profiling_snapshot import ContinuousProfilingSnapshot

    server = serve("--pid", job.pid, *SCOPES, "--window", "10m")
    client = ContinuousProfilingSnapshot()
    assert refusal(server.call, "GetSnapshot")[0] == "NOT_FOUND"
    client.start_continuous_profiling(server.address, {})
    assert refusal(server.call, "StartContinuousProfiling")[0] == "ALREADY_EXISTS"
    assert "continuous profiling is already running" in refusal(server.profile)[1]
    job.ask("work 7")
    client.get_snapshot(server.address, str(tmp_path))
    assert len(read_xspace(*xspace_files(tmp_path)).named("work")) == 7
    client.stop_continuous_profiling(server.address)
    assert refusal(server.call, "StopContinuousProfiling")[0] == "NOT_FOUND"
    wait_until(lambda: not server.child("record"))


def test_the_window_slides_and_the_last_one_outlasts_the_target(serve, job):
    server = serve("--pid", job.pid, *SCOPES, "--window", "1s")
    server.call("StartContinuousProfiling")

    def snapshot():
        return trace_of(server.call("GetSnapshot", reply="tensorflow.ProfileResponse"))

    job.ask("work 7")
    wait_until(lambda: not snapshot().named("work"))
    job.ask("work 3")
    job.finish()
    assert len(snapshot().named("work")) == 3
    wait_until(lambda: server.begin("GetSnapshot").exception())
    assert "ended with its target" in refusal(server.call, "GetSnapshot")[1]


def test_continuous_profiling_that_nobody_looks_at_ends(serve, job):
    server = serve("--pid", job.pid, *SCOPES, "--max-duration", "100ms")
    server.call("StartContinuousProfiling")
    wait_until(lambda: not server.child("record"))
    status, words = refusal(server.call, "GetSnapshot")
    assert status == "NOT_FOUND" and "no snapshot was taken for 100" in words


def test_record_streams_a_whole_capture(serve, job, tmp_path):
    server = serve("--pid", job.pid, *SCOPES, "--label", "site=ours")
    before = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    clock = server.call("Clock", reply="ebprof.ClockReply")
    after = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    assert before < clock.received_boot_ns <= clock.replied_boot_ns < after
    start = message("ebprof.StartRequest")(session_id="s", boot_ns=after + 300_000_000)
    stop = message("ebprof.StopRequest")(session_id="s")
    assert refusal(server.call, "Start", start)[0] == "NOT_FOUND"

    events = server.record(session_id="s")
    assert next(events).prepared
    server.call("Stop", stop)
    assert refusal(next, events)[0] == "CANCELLED"

    events = server.record(session_id="s", labels=["run=1", "site=theirs"], step="work")
    assert next(events).prepared
    job.ask("work 5")
    server.call("Start", start)
    assert next(events).started_boot_ns >= start.boot_ns
    job.ask("work 300000")
    server.call("Stop", stop)
    ended, size, *pieces = events
    capture = b"".join(piece.capture_bytes for piece in pieces)
    assert ended.ended_boot_ns and size.capture_size == len(capture) and len(pieces) > 1
    (tmp_path / "capture.ebprof").write_bytes(capture)
    result = report(tmp_path)
    assert result["steps"]["count"] == 300000 and not result["truncated"]
    assert result["labels"] == {"run": "1", "site": "ours"}


def test_it_serves_a_command_and_ends_with_it(serve):
    server = serve(*SCOPES, "--", "sh", "-c", f"{build('scoped.c')}; true", stdin=-1, stdout=-1)
    assert server.process.stdout.readline() == b"ready\n"
    call = server.begin_profile(FOR_EVER)
    server.wait_for("recording ")
    server.process.stdin.write(b"work 4\n")
    server.process.stdin.close()
    assert len(trace_of(call.result()).named("work")) == 4
    assert server.process.wait(PATIENCE) == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--listen", "0.0.0.0:0"], "--tls-cert, --tls-key and --tls-ca, or --insecure"),
        (["--listen", ":0"], "or --insecure"),
        (["--listen", "[::]:0"], "or --insecure"),
        (["--listen", "0.0.0.0:0", "--tls-cert", "x"], "--tls-key"),
        (["--insecure", "--tls-ca", "x"], "leave out either"),
        (["-d", "5s"], "use --max-duration"),
        (["-o", "out"], "a trace goes to its caller"),
        (["--window", "10ms"], "1s or more"),
    ],
)
def test_bad_usage(job, arguments, words):
    result = run("serve", "--pid", job.pid, "--dry-run", *arguments, check=False)
    assert result.returncode == 2 and words in result.stderr
