"""A thread that the injector borrows notices nothing, whatever happens to the injector."""

import errno
import os
import signal
from pathlib import Path

import pytest
from harness import build, wait_until
from injecting import (
    attempt,
    begin,
    call_numbers,
    code_of,
    enter,
    go,
    inject,
    library,
    outcome,
    places,
    refusal,
    status,
    threads,
    wait_until_asleep,
    witness,
)

INTERRUPTED = f"{-errno.EINTR} 1 intact"
KEY_CALLS = [
    pytest.param(call, marks=pytest.mark.guest) for call in ("read", "sleep", "ppoll", "spin")
]
OTHER_CALLS = "poll select clock_nanosleep futex timed_futex pause sigsuspend wait4 recv".split()


def ended_by_signal(call):
    return "0 1 intact" if call == "spin" else INTERRUPTED


def settle(target, call):
    """Waits until the injection has left no thread behind, and the witness is in its call."""
    wait_until(lambda: len(threads(target.pid)) == 1 and status(target.pid, "TracerPid") == "0")
    wait_until(lambda: int(status(target.pid, "SigBlk"), 16) < 1 << 16)
    wait_until(lambda: call == "spin" or status(target.pid, "State") == "S")


def interrupt(target):
    os.kill(target.pid, signal.SIGUSR1)
    return target.read()


@pytest.mark.parametrize("call", [*KEY_CALLS, *OTHER_CALLS])
def test_registers_errno_signal_mask_and_call_are_unaffected(start, call):
    target = enter(start(witness()), call)
    for count in (1, 2):
        assert inject(target.pid).result == count
        settle(target, call)
    assert interrupt(target) == ended_by_signal(call)


@pytest.mark.parametrize("call", ["read", "poll", "ppoll", "select"])
def test_a_call_still_gets_its_input(start, call):
    target = enter(start(witness()), call)
    inject(target.pid)
    assert target.ask("") == "1 0 intact"


@pytest.mark.parametrize("call", ["sleep", "clock_nanosleep", "timed_futex", "poll"])
def test_a_timed_wait_keeps_its_deadline(start, call):
    target = enter(start(witness()), call)
    inject(target.pid)
    settle(target, call)
    number = int(Path(f"/proc/{target.pid}/syscall").read_text().split()[0])
    assert number == call_numbers()["restart_syscall"]


def test_a_sleep_ends_by_itself(start):
    target = start(witness())
    assert target.ask("nap") == "entering"
    inject(target.pid)
    assert target.read() == "0 0 intact"


@pytest.mark.parametrize("call", ["epoll_wait", "sigwait", "timed_recv", "write"])
def test_a_call_that_a_stop_would_disturb_is_left_alone(start, call):
    target = enter(start(witness()), call)
    refusal(target.pid, "waits in a call that a stop would disturb")
    assert interrupt(target) == ("65536 1 intact" if call == "write" else INTERRUPTED)


@pytest.mark.guest
@pytest.mark.parametrize("place", ["epoll-with-worker", "busy-calls"])
def test_a_target_that_makes_such_calls_is_entered_elsewhere(start, place):
    target = go(start(places()), place)
    assert [inject(target.pid).result for _ in range(10)] == list(range(1, 11))
    assert target.ask("") == "back"


def steps_of(start, call):
    target = enter(start(witness()), call)
    steps = inject(target.pid).steps
    target.kill()
    assert steps > 50
    return steps


def kill_at_steps(start, call, linger, stride):
    """The target changes only at a ptrace call, so these are all the states to be left in."""
    env = {"LINGER": "1"} if linger else {}
    killed = 0
    for step in range(1, steps_of(start, call) + 1, stride):
        target = enter(start(witness()), call)
        files = os.listdir(f"/proc/{target.pid}/fd")
        killed += attempt(target.pid, step, 0, env=env) is None
        settle(target, call)
        assert inject(target.pid).result in (1, 2), step
        settle(target, call)
        assert os.listdir(f"/proc/{target.pid}/fd") == files, step
        assert interrupt(target) == ended_by_signal(call), step
        target.kill()
    assert killed >= 50 // stride


@pytest.mark.guest
@pytest.mark.parametrize("call", ["sleep", "spin"])
def test_the_injector_may_be_killed(start, call):
    kill_at_steps(start, call, linger=False, stride=13)


@pytest.mark.slow
@pytest.mark.parametrize("linger", [False, True])
@pytest.mark.parametrize("call", ["read", "sleep", "ppoll", "spin"])
def test_the_injector_may_be_killed_at_every_step(start, call, linger):
    kill_at_steps(start, call, linger, stride=1)


@pytest.mark.slow
@pytest.mark.parametrize("call", ["read", "sleep", "pause", "sigsuspend", "spin"])
def test_a_signal_at_any_step_is_handled_once_and_ends_the_call(start, call):
    for step in range(1, 51):
        target = enter(start(witness()), call)
        assert attempt(target.pid, step, signal.SIGUSR1.value).error == "", step
        assert target.read() == ended_by_signal(call), step
        target.kill()


@pytest.mark.slow
def test_a_signal_that_the_call_blocks_does_not_end_it(start):
    for step in range(1, 51):
        target = enter(start(witness()), "ppoll")
        assert attempt(target.pid, step, signal.SIGUSR2.value).error == "", step
        settle(target, "ppoll")
        assert target.ask("") == "1 1 intact", step
        target.kill()


@pytest.mark.slow
def test_the_target_may_be_stopped_at_any_step(start):
    for step in range(1, 71):
        target = enter(start(witness()), "sleep")
        error = attempt(target.pid, step, signal.SIGSTOP.value).error
        assert error == "" or "is stopped" in error, step
        wait_until(lambda pid=target.pid: status(pid, "State") == "T")
        os.kill(target.pid, signal.SIGCONT)
        settle(target, "sleep")
        assert interrupt(target) == INTERRUPTED, step
        target.kill()


def test_the_target_may_be_killed_at_any_step(start):
    for step in range(1, 51, 3):
        target = enter(start(witness()), "read")
        assert "has ended" in attempt(target.pid, step, signal.SIGKILL.value).error, step
        assert target.process.wait() == -signal.SIGKILL


@pytest.mark.slow
def test_the_target_may_exec_at_any_step(start):
    for step in range(1, 81, 2):
        target = go(start(places()), "before-exec")
        result = attempt(target.pid, step, signal.SIGUSR1.value, patience=1)
        assert (result.error, target.read()) == ("", "ready"), step
        assert go(target, "open").ask("") == "back"
        target.kill()


@pytest.mark.guest
def test_memory_that_outlives_an_exec_is_not_taken_for_the_new_programs(start):
    """Without ASLR, all the addresses of the old program fit the new one."""
    target = go(start("setarch", "-R", places()), "before-exec-from-shared-memory")
    injector = begin(target.pid)
    try:
        sleeping = f"{call_numbers()['clock_nanosleep']} "
        wait_until(lambda: Path(f"/proc/{injector.pid}/syscall").read_text().startswith(sleeping))
        injector.send_signal(signal.SIGSTOP)
        wait_until(lambda: status(injector.pid, "State") == "T")
        assert target.ask("") == "back"
        wait_until_asleep(target.pid)
        assert interrupt(target) == "ready"
        wait_until_asleep(target.pid)
    finally:
        injector.send_signal(signal.SIGCONT)
        result = outcome(injector)
    assert (result.error, result.result) == ("", 1)
    assert go(target, "open").ask("") == "back"


@pytest.mark.guest
def test_a_thread_that_execs_while_it_is_borrowed_is_let_go(start):
    preload = build("inject/exec_in_calloc.c", "-shared", "-fPIC")
    target = go(start(places(), env={"LD_PRELOAD": preload}), "open")
    assert (inject(target.pid).result, target.read()) == (1, "ready")
    assert go(target, "open").ask("") == "back"


def test_the_next_attach_reuses_what_is_there(start):
    target = go(start(places()), "open")
    assert not inject(target.pid).reused
    code = code_of(target.pid)
    again = inject(target.pid)
    assert (again.reused, again.result) == (True, 2)
    assert code_of(target.pid) == code


def test_another_build_is_not_mistaken_for_the_one_that_is_there(start):
    target = go(start(places()), "open")
    images = [library(), library("-DBASE=100")] * 2
    assert [inject(target.pid, image=image).result for image in images] == [1, 101, 2, 102]


def test_several_injectors_at_once_load_one_copy(start):
    target = go(start(places()), "epoll-with-worker")
    results = [outcome(process) for process in [begin(target.pid) for _ in range(6)]]
    assert sorted((result.error, result.result) for result in results) == [
        ("", count) for count in range(1, 7)
    ]
    assert target.ask("") == "back"


def test_a_restartable_sequence_is_never_resumed_half_way(start):
    target = start(build("inject/sequence_x86_64.c"))
    assert [inject(target.pid).result for _ in range(20)] == list(range(1, 21))
    assert target.ask("") == "unbroken"


def test_a_process_whose_main_thread_has_ended(start):
    target = go(start(places()), "without-main-thread")
    assert inject(target.pid).result == 1
    assert target.ask("") == "back"


def test_a_real_time_policy_is_not_handed_on(start):
    target = go(start("chrt", "--fifo", 1, places()), "open")
    image = library("-DBASE=100*sched_getscheduler(0)", "-include", "sched.h")
    assert inject(target.pid, image=image).result == 100 * os.SCHED_OTHER + 1
    assert os.sched_getscheduler(target.pid) == os.SCHED_FIFO
