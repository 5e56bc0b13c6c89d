"""--func and list, on programs whose calls are known exactly."""

import collections
import contextlib
import json
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import PATIENCE, build, build_go, run, wait_until

RETURN_PROBES, EXIT_PROBES = "-DNO_SIGNAL_STACK", "-DSIGNAL_STACK"
both_ways = pytest.mark.parametrize("way", [RETURN_PROBES, EXIT_PROBES], ids=["return", "exits"])


def plain(*flags, **options):
    return build("funcs_plain.c", "-fcf-protection", *flags, **options)


@pytest.fixture
def timed(record):
    """timed(target, *globs) gives a Recording of nothing but those functions."""

    def time_functions(target, *globs, options=()):
        funcs = [word for glob in globs for word in ("--func", glob)]
        return record(
            "--pid", target.pid, "--sources", "funcs", "--format", "chrome", *funcs, *options
        )

    return time_functions


def plan(target, glob):
    return run("--pid", target.pid, "--func", glob, "--dry-run").stdout


def is_unfinished(span):
    return bool(span.get("args", {}).get("unfinished"))


def counts(recording, unfinished=False):
    spans = recording.spans("func")
    return collections.Counter(s["name"] for s in spans if is_unfinished(s) == unfinished)


def nanoseconds(span):
    start = round(span["ts"] * 1000)
    return start, start + round(span["dur"] * 1000)


def call_paths(recording):
    """Counts "outer/inner" for each span, and checks that each thread's spans nest."""
    paths, stacks = collections.Counter(), collections.defaultdict(list)
    for span in sorted(recording.spans("func"), key=lambda span: (span["ts"], -span["dur"])):
        start, end = nanoseconds(span)
        stack = stacks[span["tid"]]
        while stack and stack[-1][1] < max(end, start + 1) and stack[-1][1] <= start:
            stack.pop()
        assert not stack or end <= stack[-1][1], f"{span} overlaps the end of {stack[-1]}"
        stack.append((span["name"], end))
        paths["/".join(name for name, _ in stack)] += 1
    return paths


def shape_paths(count):
    return {
        "t_outer": count,
        "t_outer/t_inner": count * 4 // 5,
        "t_outer/t_inner/t_leaf": count * 8 // 5,
        "t_switch": count,
        "t_sometimes_cold": count,
        "t_calls_back": count,
    }


def assert_shapes(recording, count):
    """A jump through a pointer may end the span of t_calls_back, which then says so."""
    paths = call_paths(recording)
    cut = sum("ended" in span.get("args", {}) for span in recording.spans("func", "t_calls_back"))
    assert cut in (0, count)
    wanted = collections.Counter(shape_paths(count))
    wanted["t_switch" if cut else "t_calls_back/t_switch"] += count
    assert paths == wanted
    assert counts(recording, unfinished=True) == collections.Counter(t_calls_back=cut)
    assert recording.source("funcs")["status"] == "ok"
    assert recording.source("funcs")["lost"] == 0


@pytest.mark.parametrize(
    "compiler, flags",
    [
        pytest.param("gcc", ["-O2"], marks=pytest.mark.guest),
        pytest.param("gcc", ["-O2", EXIT_PROBES], marks=pytest.mark.guest),
        ("gcc", ["-O0"]),
        ("gcc", ["-O0", EXIT_PROBES]),
        ("gcc", ["-O2", EXIT_PROBES, "-fcf-protection=none", "-no-pie", "-fno-pic"]),
        ("gcc", ["-Os", "-static"]),
        ("clang", ["-O2"]),
        ("clang", ["-O2", EXIT_PROBES, "-fuse-ld=lld"]),
        ("clang", ["-O0", EXIT_PROBES]),
    ],
    ids=lambda value: value if isinstance(value, str) else "".join(value),
)
def test_counts_and_nesting_are_exact(start, timed, compiler, flags):
    target = start(plain(*flags, compiler=compiler))
    unprobed = target.ask("threads 140")
    recording = timed(target, "t_*")
    assert target.ask("threads 140") == unprobed
    assert_shapes(recording.stop(), 4 * 140)
    assert len({span["tid"] for span in recording.spans("func")}) == 4
    assert {span["pid"] for span in recording.spans("func")} == {target.pid}
    assert target.ask("threads 140") == unprobed


def test_dry_run_says_how_and_why(start):
    safe, unsafe = start(plain(RETURN_PROBES)), start(plain(EXIT_PROBES))
    lines = plan(safe, "t_*")
    assert re.search(r"t_inner: .*\(emulated\) and a return probe, because nothing that it", lines)
    assert re.search(r"t_calls_back: .*return probe, because nothing in the process", lines)
    assert re.search(r"t_recurse: .*exit probe.*because it is recursive", lines)
    assert "skipped" not in plan(safe, "funcs_plain:*")
    lines = plan(unsafe, "t_*")
    assert re.search(r"t_inner: .*exit probe.*because funcs_plain uses sigaltstack", lines)
    assert "and a return probe" not in lines


@both_ways
def test_recursion_and_tail_calls(start, timed, way):
    target = start(plain(way))
    recording = timed(target, "t_*")
    assert target.ask("recurse 300") == "300"
    assert target.ask("even 999") == "0"
    assert target.ask("jump 20") == "1"
    recording.stop()
    cut = counts(recording, unfinished=True)
    assert counts(recording) + cut == dict(
        t_recurse=300, t_even=500, t_odd=500, t_jumps=1, t_naps=1
    )
    assert set(cut) <= {"t_even", "t_odd"}
    assert call_paths(recording)["t_jumps/t_naps"] == 1
    assert recording.spans("func", "t_naps")[0]["dur"] >= 21_000
    levels = sorted(map(nanoseconds, recording.spans("func", "t_recurse")))
    assert [end for _, end in levels] == sorted((end for _, end in levels), reverse=True)


@both_ways
def test_a_span_includes_the_function_that_it_jumps_to(start, timed, way):
    target = start(plain(way))
    recording = timed(target, "t_jumps")
    target.ask("jump 20")
    [span] = recording.stop().spans("func")
    assert span["dur"] >= 21_000 and not is_unfinished(span)


def test_calls_too_deep_for_return_probes_are_counted_as_lost(start, timed):
    target = start(plain(RETURN_PROBES))
    recording = timed(target, "t_recurse_unseen")
    assert target.ask("recurse_unseen 100") == "100"
    assert counts(recording.stop()) == {"t_recurse_unseen": 64}
    assert recording.source("funcs")["lost"] == 36


def test_recorded_and_lost_add_up_when_the_ring_is_full(start, timed):
    target = start(plain(RETURN_PROBES))
    recording = timed(target, "t_inner", options=["--buffer-size", "256K"])
    recording.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: ") T " in Path(f"/proc/{recording.process.pid}/stat").read_text())
    target.ask("shapes 25000")
    recording.process.send_signal(signal.SIGCONT)
    source = recording.stop().source("funcs")
    assert source["lost"] > 0
    assert recording.count("t_inner") + source["lost"] == 20000


@both_ways
def test_calls_across_the_ends_of_the_window(start, timed, way):
    target = start(plain(way))
    assert target.ask("wait 1") == "1"
    recording = timed(target, "t_*")
    assert target.ask("go") == "1"
    assert target.ask("wait 2") == "2"
    [span] = recording.stop().spans("func")
    assert span["name"] == "t_waits" and is_unfinished(span) and span["dur"] > 0
    assert target.ask("go") == "1"


def test_a_call_that_ends_the_process_is_unfinished(start, timed):
    target = start(plain(RETURN_PROBES))
    recording = timed(target, "t_*")
    target.tell("exit 7")
    assert target.process.wait(PATIENCE) == 7
    assert counts(recording.wait(), unfinished=True) == {"t_exits": 1}


@both_ways
def test_signal_handlers_nest_in_the_call_they_interrupt(start, timed, way):
    target = start(plain(way))
    recording = timed(target, "t_*")
    assert target.ask("signal 1") == "5"
    assert call_paths(recording.stop()) == {
        "t_signalled": 1,
        "t_signalled/t_inner": 1,
        "t_signalled/t_inner/t_leaf": 2,
        "t_signalled/t_leaf": 1,
    }
    assert not counts(recording, unfinished=True)


def links_of(recording):
    """How many of ebprof's descriptors hold uprobes."""
    links = 0
    for info in Path(f"/proc/{recording.process.pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links += bool(re.search(r"^link_type:\s(perf|u\w*probe)", info.read_text(), re.M))
    return links


@both_ways
def test_fork_and_exec(start, timed, way):
    target = start(plain(way))
    recording = timed(target, "t_forks", "t_recurse", "t_execs")
    before = links_of(recording)
    child = int(target.ask("fork 5"))
    wait_until(lambda: links_of(recording) == 2 * before)
    assert target.ask("go") == "0"
    assert target.ask("exec 0") == "ready"
    assert target.ask("recurse 3") == "3"
    recording.stop()
    spans = [(s["name"], s["pid"], is_unfinished(s)) for s in recording.spans("func")]
    assert collections.Counter(spans) == {
        ("t_forks", target.pid, False): 1,
        ("t_recurse", child, False): 5,
        ("t_execs", target.pid, True): 1,
        ("t_recurse", target.pid, False): 3,
    }


@pytest.mark.guest
@pytest.mark.parametrize("confined_first", [True, False])
def test_a_seccomp_allow_list_does_not_kill_the_target(start, timed, confined_first):
    target = start(plain(RETURN_PROBES))
    unprobed = target.ask("shapes 140")
    assert not confined_first or target.ask("confine 0") == "0"
    recording = timed(target, "t_*")
    assert confined_first or target.ask("confine 0") == "0"
    assert target.ask("shapes 140") == unprobed
    assert_shapes(recording.stop(), 140)


def test_processes_that_share_a_file_are_judged_together(start):
    """A return probe takes effect in any process that has a probe on the same instruction."""
    safe = start(plain(RETURN_PROBES))
    throwing = start(plain(RETURN_PROBES), env={"LD_PRELOAD": "libstdc++.so.6"})
    pids = f"{safe.pid},{throwing.pid}"
    lines = run("--pid", pids, "--func", "t_calls_back", "--dry-run").stdout
    assert "can throw exceptions" in lines and "return probe" not in lines
    assert "because libc.so.6 may be probed in" in plan(safe, "libc:lfind")


def test_a_stripped_program_has_its_exports(start, timed):
    target = start(plain(EXIT_PROBES, "-s", "-rdynamic"))
    recording = timed(target, "t_*")
    target.ask("shapes 140")
    assert_shapes(recording.stop(), 140)
    result = run("--pid", target.pid, "--func", "run_thread", "--dry-run", check=False)
    assert result.returncode == 1 and "funcs_plain is stripped" in result.stderr


def test_a_command_is_timed_from_its_start(tmp_path):
    folder = tmp_path / "out"
    run(
        "-o",
        folder,
        "--func",
        "t_recurse",
        "--func",
        "libc:fgets",
        "--",
        plain(),
        input="recurse 4\n",
    )
    report = run("report", folder, "--json").stdout
    ops = {op["name"]: op["count"] for op in json.loads(report)["ops"] if op["cat"] == "func"}
    assert ops == {"t_recurse": 4, "fgets": 2}


def test_an_ifunc_is_timed_in_the_code_that_the_loader_chose(start, timed):
    target = start(plain(RETURN_PROBES))
    recording = timed(target, "libc:strlen")
    target.ask("strlen 1000")
    assert 1000 <= counts(recording.stop())["strlen"] <= 1010
    result = run("--pid", target.pid, "--func", "libc:gettimeofday", "--dry-run", check=False)
    assert result.returncode == 1 and "vDSO" in result.stderr


@pytest.mark.parametrize(
    "glob, status, words",
    [
        ("t_innr", 1, "did you mean 't_inner'"),
        ("libc:t_inner", 1, "matches no function"),
        ("lbc:malloc", 1, "did you mean 'libc'"),
        ("/no/such/lib.so:f", 1, "has not loaded"),
        ("libc:", 2, "names no function"),
    ],
)
def test_a_bad_glob_gets_one_line_and_leaves_nothing(start, tmp_path, glob, status, words):
    target = start(plain(RETURN_PROBES))
    result = run("--pid", target.pid, "--func", glob, "-o", tmp_path / "out", check=False)
    assert result.returncode == status
    assert words in result.stderr and result.stderr.count("\n") == 1
    assert not any(tmp_path.iterdir())


leaving = pytest.mark.parametrize(
    "compiler, level",
    [pytest.param("g++", "-O2", marks=pytest.mark.guest), ("g++", "-O0"), ("clang++", "-O2")],
)


@leaving
def test_exceptions_and_longjmp(start, timed, compiler, level):
    program = build("funcs_leaving.cc", level, compiler=compiler)
    target, unprobed = start(program), start(program)
    recording = timed(target, "t::*")
    for command in ["throw 100", "longjmp 100", "end_thread 0"]:
        assert target.ask(command) == unprobed.ask(command)
    assert call_paths(recording.stop()) == {
        "t::catcher": 100,
        "t::catcher/t::middle": 100,
        "t::catcher/t::middle/t::thrower": 100,
        "t::lands": 100,
        "t::lands/t::leapt_over": 100,
        "t::lands/t::leapt_over/t::leaps": 100,
        "t::ends_thread": 1,
    }
    assert counts(recording, unfinished=True) == {
        "t::middle": 50,
        "t::thrower": 50,
        "t::leapt_over": 50,
        "t::leaps": 50,
        "t::ends_thread": 1,
    }


def test_an_abandoned_call_ends_when_it_is_caught(start, timed):
    target = start(build("funcs_leaving.cc", "-O2", compiler="g++"))
    recording = timed(target, "t::middle", "t::leapt_over", "t::ends_thread")
    assert target.ask("throw_out 1") == "-1"
    target.ask("longjmp 2")
    target.ask("end_thread 0")
    recording.stop()
    spans = sorted(recording.spans("func"), key=lambda span: span["ts"])
    assert [is_unfinished(span) for span in spans] == [True, False, True, True]
    for earlier, later in zip(spans, spans[1:], strict=False):
        assert earlier["dur"] > 0 and nanoseconds(earlier)[1] < nanoseconds(later)[0]


def unwinding(*flags):
    return build("funcs_unwinding.cc", "-fnon-call-exceptions", *flags)


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["dynamic", "static"])
def test_a_signal_handler_may_unwind_through_a_leaf(start, timed, flags):
    target = start(unwinding(*flags))
    assert "a signal handler that throws" in plan(target, "t::divides")
    recording = timed(target, "t::divides")
    assert target.ask("handler_throws 0") == "-1"
    assert target.ask("handler_exits 0") == "1"
    assert counts(recording.stop(), unfinished=True) == {"t::divides": 2}


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["dynamic", "static"])
def test_a_c_program_with_a_signal_handler_keeps_its_return_probes(start, flags):
    assert "and a return probe" in plan(start(plain(RETURN_PROBES, *flags)), "t_inner")


def test_a_span_that_stops_at_a_tail_call_is_unfinished(start, timed):
    target = start(unwinding())
    recording = timed(target, "t::jumps_away")
    target.ask("jump 20000")
    [span] = recording.stop().spans("func")
    assert is_unfinished(span) and span["args"]["ended"] == "at a tail call"
    assert "1 unfinished" in recording.summary
    assert "spans of t::jumps_away stop at a tail call" in recording.summary


@pytest.mark.parametrize("command, function", [("cancel", "t::blocks"), ("throw", "t::throws")])
def test_an_unfinished_span_leaves_out_its_callers_destructors(start, timed, command, function):
    target = start(unwinding())
    recording = timed(target, function)
    began = time.monotonic()
    target.ask(f"{command} 0")
    until_destructor = time.monotonic() - began
    time.sleep(until_destructor + 0.05)
    target.ask("go")
    [span] = recording.stop().spans("func")
    assert is_unfinished(span) and 0 < span["dur"] < until_destructor * 1e6


@leaving
def test_fibers(start, timed, compiler, level):
    program = build("funcs_leaving.cc", level, compiler=compiler)
    target, unprobed = start(program), start(program)
    recording = timed(target, "t::*")
    for command in ["fibers 20", "migrate 10"]:
        assert target.ask(command) == unprobed.ask(command)
    assert counts(recording.stop()) == {"t::yields": 90, "t::leaf": 90, "t::resumes": 96}
    assert not counts(recording, unfinished=True)
    endings = [span.get("args", {}).get("ended") for span in recording.spans("func", "t::yields")]
    assert collections.Counter(endings) == {None: 60, "on another thread": 30}


@pytest.mark.parametrize("by_path", [True, False])
def test_a_library_that_is_loaded_later_may_throw(start, timed, by_path):
    plugin = build("funcs_plugin.cc", "-shared", "-fPIC", name="libplugin.so")
    target = start(build("funcs_host.c"), plugin)
    recording = timed(target, "t_through", f"{plugin if by_path else plugin.name}:plugin_run")
    assert ("not loaded yet" in recording.stderr) != by_path
    before = links_of(recording)
    assert target.ask("load 0") == "1"
    wait_until(lambda: links_of(recording) >= before + (1 if by_path else 2))
    assert target.ask("run 100") == "50"
    assert counts(recording.stop()) == {"t_through": 50, "plugin_run": 1}
    assert counts(recording, unfinished=True) == {"t_through": 50}
    assert "not loaded yet" not in recording.summary


@pytest.mark.parametrize(
    "option, value, words",
    [
        ("--func", "libnever.so.1:f", "libnever.so.1 was never loaded"),
        ("--usdt", "libnever.so.1:a:b", "has not loaded libnever.so.1"),
        ("--scope", "libnever.so.1:f,g", "has not loaded libnever.so.1"),
    ],
)
def test_a_library_that_is_never_loaded_is_reported(start, record, option, value, words):
    recording = record("--pid", start(plain(RETURN_PROBES)).pid, option, value).stop()
    source = recording.source("funcs")
    assert source["status"] == "partial" and words in source["reason"]
    assert "not loaded yet" in recording.stderr and not recording.report["warnings"]


def test_go_stacks_move_and_goroutines_change_threads(start, timed):
    target = start(build_go("funcs_goroutines.go"))
    recording = timed(target, "main.timed*")
    assert target.ask("descend 200") == str(8 * sum(range(201)))
    assert target.ask("sleep 30") == "8"
    assert target.ask("panic 10") == str(8 * (20 - 5))
    assert counts(recording.stop()) == {
        "main.timedDescend": 1600,
        "main.timedSleep": 8,
        "main.timedRecover": 80,
        "main.timedRecover.func1": 80,
        "main.timedPanic": 40,
    }
    assert counts(recording, unfinished=True) == {"main.timedPanic": 40}
    assert min(span["dur"] for span in recording.spans("func", "main.timedSleep")) >= 30_000
    assert not re.search("timedSleep.*recursive", recording.summary)
    assert "Go's calls are asynchronous" in recording.summary


def test_the_go_scheduler_does_not_seem_to_run_on_after_a_switch(start, timed):
    target = start(build_go("funcs_goroutines.go"))
    assert "runtime.gogo" not in plan(target, "main.timed*")
    recording = timed(target, "runtime.execute")
    target.ask("sleep 1")
    spans = recording.stop().spans("func")
    assert len(spans) >= 8 and all(map(is_unfinished, spans))
    # Each thread may be in one when the recording ends.
    running = [span["args"]["began_on_tid"] for span in spans if span["dur"] > 1]
    assert len(set(running)) == len(running)


def test_go_survives_probes_on_its_whole_runtime(start, timed):
    target = start(build_go("funcs_goroutines.go"))
    assert "skipped, because it ends a signal handler" in plan(target, "runtime.sig*")
    recording = timed(target, "*", options=["--format", "none"])
    assert target.ask("descend 20") == str(8 * sum(range(21)))
    assert target.ask("panic 10") == str(8 * (20 - 5))
    assert recording.stop().count("main.timedDescend") == 160
    assert target.finish() == 0


@pytest.mark.parametrize("flag", ["-DTAME", "-DUNRULY"])
def test_every_function_of_libc_at_once(start, timed, flag):
    target = start(build("funcs_libc.c", "-fno-builtin", flag))
    unprobed = target.ask("work 3")
    assert ("and a return probe" in plan(target, "libc:*")) == (flag == "-DTAME")
    recording = timed(target, "libc:*")
    assert target.ask("work 3") == unprobed
    calls = counts(recording.stop())
    assert (calls["qsort"], calls["regexec"], calls["strftime"]) == (3, 60, 3)
    assert len(calls) > 50
    assert target.ask("work 3") == unprobed
    assert target.finish() == 0


def test_redis_under_load(record, tmp_path):
    """The server has a network of its own, so its loopback port is nobody else's."""
    script = "ip link set lo up && exec redis-server --bind 127.0.0.1 --save ''"
    server = subprocess.Popen(
        ["unshare", "--net", "sh", "-c", script], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    )
    try:
        assert any("Ready to accept" in line for line in server.stdout)
        funcs = ["--func", "[gs]etCommand", "--func", "processCommand"]
        recording = record("--pid", server.pid, "--sources", "funcs", "--format", "chrome", *funcs)
        load = ["redis-benchmark", "-h", "127.0.0.1", "-n", "5000", "-c", "8", "-t", "set,get"]
        inside = ["nsenter", f"--net=/proc/{server.pid}/ns/net"]
        subprocess.run([*inside, *load], check=True, capture_output=True, timeout=PATIENCE)
        paths = call_paths(recording.stop())
        assert paths["processCommand/setCommand"] == paths["processCommand/getCommand"] == 5000
        assert not counts(recording, unfinished=True)
        assert server.poll() is None
    finally:
        server.kill()
        server.wait()


def test_a_function_that_cannot_be_timed_is_reported(start, timed):
    target = start(plain(RETURN_PROBES))
    source = timed(target, "libc:pthread_spin_*lock").stop().source("funcs")
    assert source["status"] == "partial" and "pthread_spin_lock in libc" in source["reason"]


def test_list_shows_functions_by_file(start):
    program = build("funcs_leaving.cc", "-O2", compiler="g++")
    target = start(program)
    assert run("list", "--pid", target.pid, "t::lea*").stdout.splitlines() == [
        str(program.resolve()),
        "  func    t::leaf(long)",
        "  func    t::leaps(long)",
        "  func    t::leapt_over(long)",
    ]
    everything = run("list", "--pid", target.pid).stdout
    assert "  usdt    libstdcxx:throw\n" in everything and "  func    malloc\n" in everything
    assert "malloc" not in run("list", "--pid", target.pid, "libstdcxx:*").stdout
    result = run("list", "--pid", target.pid, "t::leef", check=False)
    assert result.returncode == 1 and "did you mean 't::leaf'" in result.stderr
    assert run("list", check=False).returncode == 2
