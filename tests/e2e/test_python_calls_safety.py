"""--python-calls leaves the target as it was, however the recording or the target ends."""

from pathlib import Path

import pytest
from harness import wait_until
from python_calling import BOTH_KINDS, OPTIONS, PROGRAM, calls, evaluate, interpreter


@pytest.fixture
def releases():
    return BOTH_KINDS


def thread_count(target):
    return len(list(Path(f"/proc/{target.pid}/task").iterdir()))


def private_kb(target):
    status = Path(f"/proc/{target.pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0])


def test_all_is_undone_when_ebprof_is_killed(start, record, releases):
    targets = [start(interpreter(release), PROGRAM) for release in releases]
    recording = record("--pid", ",".join(str(target.pid) for target in targets), *OPTIONS)
    assert all(evaluate(target, "is_hooked()") for target in targets)
    recording.kill()
    wait_until(lambda: all(thread_count(target) == 1 for target in targets))
    assert not any(evaluate(target, "work() or is_hooked()") for target in targets)
    assert all(target.finish() == 0 for target in targets)


def test_ten_recordings_do_not_add_up(start, record, releases):
    targets = [start(interpreter(release), PROGRAM) for release in releases]
    pids, sizes = ",".join(str(target.pid) for target in targets), []
    probe = (
        "sys._clear_type_cache(), gc.collect(), "
        "sys.getallocatedblocks(), sys.getrefcount(leaf.__code__.co_filename)"
    )
    for _ in range(10):
        recording = record("--pid", pids, *OPTIONS)
        for target in targets:
            evaluate(target, "work(), in_new_thread(1)")
        assert len(calls(recording.stop(), "work")) == len(targets)
        wait_until(lambda: all(thread_count(target) == 1 for target in targets))
        sizes.append([(*evaluate(target, probe)[2:], private_kb(target)) for target in targets])
    for (blocks, references, kb), last in zip(sizes[2], sizes[-1], strict=True):
        assert last[0] < blocks + 200 and last[1] == references and last[2] < kb + 512, sizes


def test_a_gil_that_is_never_free_holds_up_nothing(start, record, releases):
    targets = [start(interpreter(release), PROGRAM) for release in releases]
    pids = ",".join(str(target.pid) for target in targets)
    recording = record("--pid", pids, *OPTIONS)
    for target in targets:
        assert target.ask("hold_gil() or is_hooked()") == "holding"
    assert len(calls(recording.stop(), "hold_gil")) == len(targets)
    assert (
        "held the GIL" in record("--pid", pids, "--python-calls").stop().source("python")["reason"]
    )
    # One thread waits for the GIL, for both recordings.
    wait_until(lambda: all(thread_count(target) == 2 for target in targets))
    for target in targets:
        assert target.ask("") == "false"
        wait_until(lambda target=target: thread_count(target) == 1)


@pytest.mark.parametrize("how", ["sys.exit(7)", "ctypes.PyDLL(None).exit(7)"])
def test_a_target_may_exit_during_the_recording(start, record, releases, how):
    targets = [start(interpreter(release), PROGRAM) for release in releases]
    recording = record("--pid", ",".join(str(target.pid) for target in targets), *OPTIONS)
    for target in targets:
        # It keeps the GIL until the agent is waiting for it.
        target.tell(f"block(0), leaves(3), ctypes.PyDLL(None).usleep(200_000), {how}")
    assert [target.finish() for target in targets] == [7] * len(targets)
    assert len(calls(recording.wait(), "leaf")) == 3 * len(targets)


def test_exceptions_and_references_survive_the_hooks_coming_and_going(start, record, releases):
    targets = [start(interpreter(release), PROGRAM) for release in releases]
    for target in targets:
        evaluate(target, "begin_churn()")
    for _ in range(3):
        recording = record("--pid", ",".join(str(target.pid) for target in targets), *OPTIONS)
        for target in targets:
            evaluate(target, "time.sleep(0.05)")
        assert calls(recording.stop(), "fail")
    assert [evaluate(target, "end_churn()") for target in targets] == [[True, []]] * len(targets)


def test_children_that_are_forked_meanwhile_do_not_hang(start, record, releases):
    targets = [start(interpreter(release), "-W", "error", PROGRAM) for release in releases]
    record("--pid", ",".join(str(target.pid) for target in targets), *OPTIONS)
    for target in targets:
        assert evaluate(target, "fork_often(12)") == [7] * 12
