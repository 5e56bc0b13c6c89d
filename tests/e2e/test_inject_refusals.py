"""Where and when the injector leaves a process alone, and what it says."""

import errno
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import glibcs
import pytest
from harness import PATIENCE, PROGRAMS, build, wait_until
from injecting import (
    AGENT,
    ALLOW,
    ERRNO,
    KILL,
    NOTIFY,
    TRAP,
    allow_what_is_asked,
    attempt,
    begin,
    enter,
    go,
    inject,
    outcome,
    places,
    refusal,
    seccomp_filter,
    status,
    threads,
    witness,
)

UNSAFE_PLACES = {
    "handler": "is in a signal handler",
    "constructor": "is inside the loader",
    "library-list": "is in a callback from libc",
    "fork": "is in a callback from libc",
    "malloc": "is in a callback from libc",
    "awaiting-malloc": "libc",
    "other-malloc": "inside the program's own malloc",
    "vfork": "is stuck in the kernel",
    "fiber": "stack",
    "generated-code": "has a stack that cannot be followed",
}


def start_at(start, place):
    env = {"CONSTRUCTOR": build("inject/constructor.c", "-shared", "-fPIC")}
    if place == "other-malloc":
        env["LD_PRELOAD"] = build("inject/allocator.c", "-shared", "-fPIC")
    return go(start(places(), env=env), place)


@pytest.mark.guest
@pytest.mark.parametrize("place", UNSAFE_PLACES)
def test_an_unsafe_place_is_waited_out_for_a_limited_time(start, place):
    target = start_at(start, place)
    error = refusal(target.pid, UNSAFE_PLACES[place])
    assert "came to a safe point within" in error
    assert ("frame information" in error) == ("cannot be followed" in error)
    patient = begin(target.pid)
    assert target.ask("") == "back"
    assert outcome(patient).result == 1
    assert go(target, "open").ask("") == "back"


def test_a_thread_whose_child_could_interrupt_another_is_left_alone(start):
    refusal(start_at(start, "child-beside-epoll").pid, "has a child, whose end", patience=0.5)
    # With a handler, the signal interrupts a thread whether or not one is traced.
    assert inject(start_at(start, "heeded-child-beside-epoll").pid, patience=1).result == 1


def test_a_child_in_its_parents_memory_is_left_alone(start):
    target = start_at(start, "vfork")
    child = int(Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text())
    refusal(child, "shares its parent's memory")
    assert target.ask("") == "back"


def test_an_entry_point_without_frame_information_is_no_obstacle(start):
    bare = str(PROGRAMS / "inject/bare_start_x86_64.S")
    target = start(build("inject/idle.c", "-nostartfiles", bare))
    assert outcome(begin(target.pid)).result == 1
    assert target.ask("alive") == "alive"


def test_an_exiting_process_is_left_alone(start):
    target = start_at(start, "exit")
    refusal(target.pid, "is in a callback from libc")
    target.tell("")
    assert target.finish() == 0


def test_a_program_with_its_own_malloc_is_entered_only_where_it_awaits_an_event(start):
    allocator = build("inject/allocator.c", "-c", "-Dstay=getpid")
    target = enter(start(build("inject/witness_x86_64.c", allocator)), "spin")
    refusal(target.pid, "inside the program's own malloc")
    os.kill(target.pid, signal.SIGUSR1)
    assert target.read() == "0 1 intact"
    assert inject(target.pid).result == 1


def test_the_wait_for_a_busy_loader_ends_and_holds_no_thread(start):
    target = start_at(start, "constructor-with-worker")
    assert "stayed busy" in attempt(target.pid, patience=1).error
    assert target.ask("") == "back"
    wait_until(lambda: len(threads(target.pid)) == 1)
    assert inject(target.pid).result == 1


def test_the_wait_for_another_threads_lock_ends(start):
    target = start_at(start, "malloc-with-worker")
    assert "took too long to start a thread" in attempt(target.pid).error
    assert all(status(tid, "TracerPid") == "0" for tid in threads(target.pid))
    assert target.ask("") == "back"
    assert inject(target.pid).result == 1


def test_a_stopped_process_stays_stopped(start):
    target = start(build("inject/idle.c"))
    os.kill(target.pid, signal.SIGSTOP)
    wait_until(lambda: status(target.pid, "State") == "T")
    refusal(target.pid, "is stopped; continue it")
    assert status(target.pid, "State") == "T"
    os.kill(target.pid, signal.SIGCONT)
    assert inject(target.pid).result == 1


def test_a_frozen_process(start, cgroup):
    target = start(build("inject/idle.c"))
    (cgroup / "below/cgroup.procs").write_text(str(target.pid))
    (cgroup / "cgroup.freeze").write_text("1")
    try:
        wait_until(lambda: "frozen 1" in (cgroup / "below/cgroup.events").read_text())
        refusal(target.pid, "is frozen; thaw")
    finally:
        (cgroup / "cgroup.freeze").write_text("0")
    assert inject(target.pid).result == 1
    target.kill()


def test_a_process_under_a_debugger(start):
    target = start(build("inject/idle.c"))
    debugger = subprocess.Popen(["strace", "-qqo", os.devnull, "-p", str(target.pid)])
    try:
        wait_until(lambda: status(target.pid, "TracerPid") != "0")
        refusal(target.pid, f"under a debugger, strace ({debugger.pid})")
    finally:
        debugger.terminate()
        debugger.wait(PATIENCE)
    assert inject(target.pid).result == 1


@pytest.mark.parametrize(
    ("compiler", "flags", "cause"),
    [
        ("gcc", ["-static"], "is linked statically"),
        ("gcc", ["-static-pie"], "is linked statically"),
        ("musl-gcc", [], "musl"),
        ("musl-gcc", ["-static"], "is linked statically"),
    ],
)
def test_a_program_without_a_shared_glibc(start, compiler, flags, cause):
    target = start(build("inject/idle.c", *flags, compiler=compiler))
    refusal(target.pid, cause)
    assert target.ask("alive") == "alive"


def test_a_32_bit_program(start):
    target = start(build("inject/idle_x86_32.S", "-m32", "-static", "-nostdlib", compiler="gcc"))
    refusal(target.pid, "is a 32-bit program")


def test_a_process_with_two_copies_of_libc(start):
    target = go(start(places()), "second-libc")
    refusal(target.pid, "has two copies of libc")
    assert target.ask("") == "back"


def test_a_process_with_a_shadow_stack(start, tmp_path):
    """Few CPUs have one, so the injector is shown the status that the kernel would give."""
    target = start(build("inject/idle.c"))
    real, shown = Path(f"/proc/{target.pid}/task/{target.pid}/status"), tmp_path / "status"
    script = f'mount --bind {shown} {real} && exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-c", script, "sh"]
    common = real.read_text().partition("x86_Thread_features")[0]
    shown.write_text(f"{common}x86_Thread_features:\tshstk \nx86_Thread_features_locked:\t\n")
    refusal(target.pid, "uses a shadow stack", wrapper=wrapper)
    # glibc locks the feature also when it leaves it off.
    shown.write_text(f"{common}x86_Thread_features:\t\nx86_Thread_features_locked:\tshstk wrss \n")
    assert inject(target.pid, wrapper=wrapper).result == 1


@pytest.mark.parametrize(
    ("call", "place", "cause"),
    [("ptrace", "read", "ptrace_scope"), ("perf_event_open", "spin", "perf_event_paranoid")],
)
def test_a_host_that_forbids_what_the_injector_needs(start, tmp_path, call, place, cause):
    path = seccomp_filter(tmp_path / "filter", ALLOW, {call: ERRNO | errno.EPERM})
    target = enter(start(witness()), place)
    error = refusal(target.pid, cause, wrapper=[build("inject/confine.c")], env={"FILTERS": path})
    assert "at work" not in error
    target.kill()


def test_a_program_under_thread_sanitizer(start):
    target = start("setarch", "-R", build("inject/idle.c", "-fsanitize=thread"))
    refusal(target.pid, "ThreadSanitizer")


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        (resource.RLIMIT_AS, "cannot map code"),
        (resource.RLIMIT_NOFILE, "Too many open files"),
        (resource.RLIMIT_FSIZE, "File too large"),
        (resource.RLIMIT_DATA, "cannot start a thread"),
    ],
)
def test_a_process_at_a_limit_is_unharmed(start, limit, cause):
    target = enter(start(witness()), "read")
    before = resource.prlimit(target.pid, limit)
    resource.prlimit(target.pid, limit, (1, before[1]))
    assert cause in attempt(target.pid).error
    resource.prlimit(target.pid, limit, before)
    assert inject(target.pid).result == 1
    assert target.ask("") == "1 0 intact"


def confined(start, call, *filters):
    return enter(start(witness(), env={"FILTERS": ":".join(filters)}), call)


@pytest.mark.guest
@pytest.mark.parametrize(
    ("call", "action", "cause"),
    [
        ("mmap", KILL, "would kill it for mmap"),
        ("clone3", KILL, "would kill it for clone3"),
        ("memfd_create", TRAP, "would kill it for memfd_create"),
        ("openat", 0, "would kill it for openat"),
        ("getppid", KILL, "would kill it for getppid"),
        ("rseq", ERRNO | errno.EPERM, "denies rseq"),
        ("exit", ERRNO | errno.EPERM, "denies exit"),
        ("mprotect", NOTIFY, "asks a supervisor about mprotect"),
    ],
)
def test_a_harmful_filter_among_harmless_ones(start, tmp_path, call, action, cause):
    harmless = seccomp_filter(tmp_path / "harmless", ALLOW, {"mount": KILL})
    harmful = seccomp_filter(tmp_path / "harmful", ALLOW, {call: action})
    target = confined(start, "read", harmless, harmful, harmless)
    refusal(target.pid, cause)
    assert target.ask("") == "1 0 intact"


def test_a_filter_that_only_denies_what_can_be_done_without(start, tmp_path):
    denied = dict.fromkeys(["clone3", "madvise", "getppid"], ERRNO | errno.ENOSYS)
    target = confined(start, "read", seccomp_filter(tmp_path / "filter", ALLOW, denied))
    assert inject(target.pid).result == 1
    assert target.ask("") == "1 0 intact"


def test_a_sleeper_that_may_not_restart_its_sleep_survives(start, tmp_path):
    path = seccomp_filter(tmp_path / "filter", ALLOW, {"restart_syscall": KILL})
    target = confined(start, "sleep", path)
    refusal(target.pid, "would kill it for restart_syscall")
    wait_until(lambda: status(target.pid, "State") != "R")
    os.kill(target.pid, signal.SIGUSR1)
    assert target.read() == f"{-errno.EINTR} 1 intact"


def test_strict_mode(start):
    target = start(places(), env={"FILTERS": "strict"})
    refusal(target.pid, "strict mode")
    assert go(target, "open").ask("") == "back"


def test_a_filter_that_cannot_be_read(start, tmp_path):
    target = confined(start, "read", seccomp_filter(tmp_path / "filter", ALLOW, {}))
    refusal(target.pid, "needs CAP_SYS_ADMIN", wrapper=["setpriv", "--bounding-set=-sys_admin"])
    assert target.ask("") == "1 0 intact"


def test_an_injector_that_is_under_a_filter_itself(start, tmp_path):
    path = seccomp_filter(tmp_path / "filter", ALLOW, {})
    confined_too = {"wrapper": [build("inject/confine.c")], "env": {"FILTERS": path}}
    refusal(confined(start, "read", path).pid, "run ebprof unconfined", **confined_too)
    assert inject(start(witness()).pid, **confined_too).result == 1


@pytest.mark.parametrize("version", [None, *glibcs.VERSIONS])
def test_the_calls_that_are_checked_are_all_that_are_made(start, tmp_path, version):
    def start_confined():
        path = seccomp_filter(tmp_path / "filter", KILL, allowed)
        return go(start(places(*flags, "-ldl"), env={"FILTERS": path}), "open")

    flags = glibcs.flags(version) if version else ()
    allowed = dict.fromkeys(["read", "write", "exit_group"], ALLOW)
    allow_what_is_asked(allowed, refusal(start_confined().pid, "memfd_create"))
    target = start_confined()
    assert inject(target.pid).result == 1
    wait_until(lambda: len(threads(target.pid)) == 1)
    assert target.ask("") == "back"


@pytest.mark.parametrize("preload", ["", "libjemalloc.so.2"])
def test_the_real_agent_goes_into_python(start, preload):
    script = "print('ready', flush=True); print(input())"
    target = start(sys.executable, "-c", script, env={"LD_PRELOAD": preload})
    assert preload in Path(f"/proc/{target.pid}/maps").read_text()
    channel = inject(target.pid, image=AGENT).result
    assert "ebprof-channel" in os.readlink(f"/proc/{target.pid}/fd/{channel}")
    assert target.ask("alive") == "alive"
    assert target.finish() == 0
