"""NVTX in a program that was already running, built with NVIDIA's own headers and libraries."""

import random
import signal
import subprocess
import time

import builds
import pytest
import toolkits
from harness import EBPROF, PATIENCE, ROOT, run, wait_until
from nvtx_jobs import (
    FORMS,
    PATCHED,
    PYTHON_JOB,
    UNKNOWN,
    WIDE,
    by_name,
    denying,
    end,
    events,
    job,
    names,
    nested,
    plugin,
    shared_job,
    tool_environment,
)

ONLY = ("--sources", "nvtx")
SLOTS = 64


def filled(target):
    return int(target.ask("filled"))


def check_every_form(start, record, program, *options):
    target = start(program, "register")
    recording = record("--pid", target.pid, *ONLY, *options)
    assert target.ask("nest 50") == "0", "a push or a pop gave another result than with no tool"
    target.ask("forms")
    recording.stop()
    assert names(recording) == {**nested(50), **dict.fromkeys([*FORMS, UNKNOWN], 1)}
    assert not any("unfinished" in event.get("args", {}) for event in events(recording))
    return target, recording


@pytest.mark.guest
def test_every_form_is_recorded_and_the_table_is_restored(start, record):
    target, recording = check_every_form(start, record, job())
    found = by_name(recording)
    assert found["push ex"]["args"] == {"category": 7, "payload": -5}
    assert found["mark ex"]["args"] == {"payload": 1.5}
    assert found["push ex"]["ts"] < found["mark"]["ts"] < end(found["push ex"])
    assert found["outer"]["ts"] < found["inner"]["ts"] < end(found["inner"]) < end(found["outer"])
    assert found["outer"]["tid"] == target.pid
    assert recording.source("nvtx")["status"] == "ok"
    summary = " ".join(recording.summary.split())
    assert "domains, categories and registered strings cannot be recovered" in summary
    assert f'1 NVTX events are shown as "{UNKNOWN}"' in summary
    assert filled(target) == 0
    assert target.finish() == 0


@pytest.mark.parametrize("version", toolkits.VERSIONS)
def test_stripped_programs_of_each_toolkit(start, record, version):
    check_every_form(start, record, job("-s", version=version))


@pytest.mark.parametrize(
    "flags",
    ["-O0 -s", "-Os -no-pie", "-O3 -flto -fcf-protection"],
)
def test_other_builds(start, record, flags):
    check_every_form(start, record, job(*flags.split()))


def test_a_program_with_no_unwind_index_gets_plain_results(start, record):
    target = start(job("-static", "-s"), "register")
    recording = record("--pid", target.pid, *ONLY)
    assert target.ask("nest 2") == "8"
    target.ask("forms")
    assert names(recording.stop()) == {**nested(2), **dict.fromkeys([*FORMS, UNKNOWN], 1)}
    assert by_name(recording)["start"]["args"] == {"end_guessed": True}


def built_by_clang(*flags):
    source = builds.PROGRAMS / "nvtx_job.c"
    command = ["clang", "-O2", "-pthread", source, "-isystem", toolkits.include(), *flags]
    return builds.cached(command, [source], "nvtx_job")


def test_a_build_by_clang(start, record):
    check_every_form(start, record, built_by_clang("-s"))


def test_a_program_that_checks_indirect_calls_is_left_alone(start, record):
    program = built_by_clang(
        "-flto",
        "-fvisibility=hidden",
        "-fsanitize=cfi-icall",
        "-fno-sanitize-ignorelist",
        "-fuse-ld=gold",
    )
    target = start(program, "register")
    recording = record("--pid", target.pid, *ONLY)
    assert target.ask("nest 1") == "0"
    assert "checks the types of indirect calls" in recording.stop().source("nvtx")["reason"]


def test_a_program_that_uses_every_push(start, record):
    target = start(job("-DWIDE_PUSH"), "register")
    assert "return 0 meanwhile" in run("--pid", target.pid, "--dry-run").stdout
    recording = record("--pid", target.pid, *ONLY)
    target.ask("forms")
    assert names(recording.stop()) == dict.fromkeys([*FORMS, UNKNOWN, f"push wide {WIDE}"], 1)


def test_the_cpp_interface(start, record):
    target = start(builds.program("nvtx_classes.cc", "-std=c++17", "-s"))
    recording = record("--pid", target.pid, *ONLY)
    target.ask("")
    assert names(recording.stop()) == {"scoped": 1, "unique": 1, "marked": 1, UNKNOWN: 1}
    assert not by_name(recording)["unique"].get("args")


def test_ranges_that_cross_the_window(start, record):
    target = start(job(), "push before")
    recording = record("--pid", target.pid, *ONLY)
    for command in ("pop", "push open", "nest 1"):
        target.ask(command)
    assert names(recording.stop()) == {"open": 1, **nested(1)}
    assert by_name(recording)["open"]["args"] == {"unfinished": True}


def test_starts_that_cannot_be_told_apart_are_marked(start, record):
    target = start(job(), "register")
    recording = record("--pid", target.pid, *ONLY)
    target.ask("cross")
    found = by_name(recording.stop())
    assert found["second"]["ts"] < end(found["first"]) < end(found["second"])
    guessed = {name for name, event in found.items() if event.get("args", {}).get("end_guessed")}
    assert guessed == {"third", "fourth"}
    assert "2 ranges of nvtxRangeStart could not be told" in " ".join(recording.summary.split())


def test_odd_names(start, record):
    target = start(job(), "register")
    recording = record("--pid", target.pid, *ONLY)
    target.ask("odd")
    cut, missing, wild, no_attributes, hostile = events(recording.stop())
    assert cut["name"].rstrip("x…") == "" and cut["name"].endswith("…")
    assert missing["name"] == wild["name"] == "(unnamed)" and not missing.get("args")
    assert wild["args"] == no_attributes["args"] == {"unreadable": "name"}
    assert "</script>" in hostile["name"] and "\033" not in recording.summary


def test_a_full_ring_loses_whole_ranges_and_counts_them(start, record):
    target = start(job(), "register")
    recording = record("--pid", target.pid, *ONLY, "--buffer-size", "64K", "--format", "none")
    recording.process.send_signal(signal.SIGSTOP)
    target.ask("nest 5000")
    recording.process.send_signal(signal.SIGCONT)
    source = recording.stop().source("nvtx")
    assert source["lost"] > 0 and source["events"] + source["lost"] == 10000


def test_a_table_is_left_fresh_until_its_first_call(start, record):
    target = start(job())
    untouched = record("--pid", target.pid, *ONLY).stop()
    assert filled(target) == SLOTS
    assert "no NVTX call" in untouched.source("nvtx")["reason"]

    recording = record("--pid", target.pid, *ONLY)
    target.ask("register")
    wait_until(lambda: filled(target) == PATCHED)
    target.ask("nest 3")
    assert names(recording.stop()) == nested(3)
    assert recording.source("nvtx")["status"] == "partial"
    assert "first calls are not counted" in recording.source("nvtx")["reason"]
    assert filled(target) == 0


def test_a_library_that_is_unloaded_and_comes_back(start, record):
    target = start(job())
    recording = record("--pid", target.pid, *ONLY)
    for _ in range(2):
        assert target.ask(f"load {plugin()}") == "0"
        target.ask("plugin register")
        wait_until(lambda: target.ask("plugin filled") == str(PATCHED))
        target.ask("plugin nest")
        assert target.ask("unload") == "0"
    assert names(recording.stop()) == nested(2)
    assert target.finish() == 0


def test_dry_run_describes_the_patch_and_makes_none(start):
    target = start(job(), "register")
    listing = run("--pid", target.pid, "--dry-run").stdout
    assert (
        f"{PATCHED} words of its NVTX table" in listing and "15 uprobes, for NVTX calls" in listing
    )
    assert filled(target) == 0
    assert "once it has made its first" in run("--pid", start(job()).pid, "--dry-run").stdout


def test_read_only_writes_nothing_and_says_what_is_left_out(start, record):
    target = start(job(), "register")
    recording = record("--pid", target.pid, *ONLY, "--read-only")
    assert filled(target) == 0
    source = recording.stop().source("nvtx")
    assert source["status"] == "partial"
    assert "nvtx_job are left out" in source["reason"] and "--read-only" in source["reason"]


@pytest.mark.parametrize("library", ["nvToolsExt", "nvtx3interop"])
def test_nvidias_shared_libraries_need_no_write(start, record, library):
    check_every_form(start, record, shared_job(library), "--read-only")
    pusher, marker = (start(shared_job(library)) for _ in range(2))
    recording = record("--pid", f"{pusher.pid},{marker.pid}", *ONLY, "--read-only")
    pusher.ask("nest 2")
    marker.ask("mark first call")
    assert names(recording.stop()) == {**nested(2), "first call": 1}


@pytest.mark.parametrize("first_call", ["before", "during"])
def test_another_tool_keeps_its_calls(start, record, tmp_path, first_call):
    log = tmp_path / "calls"
    target = start(job(), *["register"] * (first_call == "before"), env=tool_environment(log))
    recording = record("--pid", target.pid, *ONLY)
    target.ask("nest 1")
    slots = filled(target)
    assert "another NVTX tool receives them" in recording.stop().source("nvtx")["reason"]
    target.ask("nest 1")
    assert filled(target) == slots == 8
    assert log.read_text().splitlines() == ["push outer", "push inner", "pop", "pop"] * 2


def test_two_recordings_at_once(start, record):
    target = start(job(), "register")
    first, second = (record("--pid", target.pid, *ONLY) for _ in range(2))
    target.ask("nest 2")
    first.stop()
    target.ask("nest 3")
    second.stop()
    assert (names(first), names(second)) == (nested(2), nested(5))
    assert second.source("nvtx")["status"] == "ok"
    assert filled(target) == 0


def test_the_patch_of_a_killed_ebprof_is_harmless_and_the_next_removes_it(start, record):
    target = start(job(), "register")
    record("--pid", target.pid, *ONLY).kill()
    assert filled(target) > 0
    assert target.ask("nest 1000") == target.ask("forms") == target.ask("child 5") == "0"
    recording = record("--pid", target.pid, *ONLY)
    target.ask("nest 4")
    assert names(recording.stop()) == nested(4)
    assert filled(target) == 0


def test_the_patch_that_a_child_inherits_is_used_and_removed(start, record):
    target = start(job(), "register")
    recording = record("--pid", target.pid, *ONLY)
    child = target.ask("heir")
    recording.stop()
    assert filled(target) == 0

    record("--pid", child, *ONLY).kill()
    grandchild = target.ask("heir")
    assert filled(target) == PATCHED
    recording = record("--pid", grandchild, *ONLY)
    target.ask("nest 2")
    assert names(recording.stop()) == nested(2)
    assert filled(target) == 0
    assert target.finish() == 0


@pytest.mark.slow
def test_a_busy_target_survives_ebprofs_that_are_killed_at_any_moment(start, record, tmp_path):
    target = start(job(), "register", "spin")
    command = [EBPROF, "--pid", str(target.pid), *ONLY, "--format", "none", "-d", "1ms", "-o"]
    began = time.monotonic()
    subprocess.run([*command, tmp_path / "whole"], capture_output=True, timeout=PATIENCE)
    lifetime = time.monotonic() - began
    for attempt in range(30):
        ebprof = subprocess.Popen([*command, tmp_path / str(attempt)], stderr=subprocess.DEVNULL)
        time.sleep(random.uniform(0, lifetime))
        ebprof.kill()
        ebprof.wait()
    assert target.ask("rest").isdigit()
    record("--pid", target.pid, *ONLY).stop()
    assert filled(target) == 0
    assert target.finish() == 0


@pytest.mark.slow
def test_a_library_may_be_unloaded_while_its_table_is_written(start, record):
    target = start(job())
    recording = record("--pid", target.pid, *ONLY, "--format", "none")
    for _ in range(200):
        assert target.ask(f"load {plugin()}") == "0"
        target.ask("plugin register")
        time.sleep(random.uniform(0, 0.02))
        target.ask("plugin nest")
        assert target.ask("unload") == "0"
    assert "cannot" not in recording.stop().stderr
    assert target.finish() == 0


def test_the_real_nccl(start, record):
    """With no communicator, the call fails inside its range."""
    load = f"load {toolkits.lib() / 'libnccl.so.2'}"
    target = start(job(), load, "call ncclAllReduce")
    result = target.ask("call ncclAllReduce")
    listing = run("--pid", target.pid, *ONLY, "--dry-run").stdout
    (patch,) = (line for line in listing.splitlines() if "libnccl" in line and "words" in line)
    assert "return 0" not in patch
    recording = record("--pid", target.pid, *ONLY)
    assert target.ask("call ncclAllReduce") == result
    assert names(recording.stop()) == {UNKNOWN: 1}


def test_the_python_package_is_said_to_be_out_of_reach(start, record):
    recording = record("--pid", start(*PYTHON_JOB).pid, *ONLY).stop()
    assert "Python's nvtx package makes no calls" in recording.source("nvtx")["reason"]


@pytest.mark.guest
def test_a_write_never_lands_in_memory_that_has_replaced_the_table():
    program = builds.PROGRAMS / "nvtx_writes.c"
    sources = [program, ROOT / "gpu/nvtx/guarded_write.c"]
    command = ["gcc", "-O2", "-D_GNU_SOURCE", "-pthread", f"-I{ROOT}", f"-I{ROOT}/user", *sources]
    subprocess.run([builds.cached(command, sources, "nvtx_writes")], check=True, timeout=PATIENCE)


def test_without_userfaultfd_the_table_is_written_and_restored(start, record, tmp_path):
    target = start(job(), "register")
    recording = record("--pid", target.pid, *ONLY, **denying("userfaultfd", tmp_path))
    assert (filled(target), target.ask("nest 3")) == (PATCHED, "0")
    assert names(recording.stop()) == nested(3)
    assert (recording.source("nvtx")["status"], filled(target)) == ("ok", 0)


@pytest.mark.parametrize("call", ["process_vm_readv", "process_vm_writev"])
def test_a_table_out_of_reach_is_not_taken_for_an_unused_one(start, record, tmp_path, call):
    target = start(job(), "register")
    recording = record("--pid", target.pid, *ONLY, **denying(call, tmp_path))
    assert (filled(target), target.ask("nest 3")) == (0, "0")
    source = recording.stop().source("nvtx")
    assert source["status"] == "partial" and call in source["reason"]


def test_a_target_without_nvtx_is_not_touched(start, record):
    target = start("sh", "-c", "echo ready; read line")
    assert "NVTX" not in run("--pid", target.pid, "--dry-run").stdout
    assert "nvtx" not in [s["name"] for s in record("--pid", target.pid).stop().report["sources"]]
    source = record("--pid", target.pid, *ONLY).stop().source("nvtx")
    assert (source["status"], source["reason"]) == ("unavailable", "the target has no NVTX")
