"""No scope goes missing unaccounted for, however its thread or process lives and ends."""

import os
import signal

import pytest
from harness import build, own_ops, report, run, wait_until
from probing import paused

SEVERAL_BATCHES = 10_123


@pytest.fixture
def program():
    return build("scoped.c")


@pytest.fixture
def library():
    return build("scoped_library.c", "-shared", "-fPIC", "-s", name="libscoped.so")


@pytest.fixture
def recorded(start, record, program):
    target = start(program)
    return target, record("--pid", target.pid, "--sources", "scopes")


def unfinished(recording):
    return sorted(
        span["name"] for span in recording.spans() if "unfinished" in span.get("args", {})
    )


def assert_whole(recording, **counts):
    assert {op["name"]: op["count"] for op in own_ops(recording.report)} == counts
    source = recording.source("scopes")
    assert (source["status"], source["lost"]) == ("ok", 0), source


@pytest.mark.guest
def test_an_idle_threads_last_batch_and_open_scopes(recorded):
    target, recording = recorded
    assert target.ask(f"work {SEVERAL_BATCHES}") == str(SEVERAL_BATCHES), "errno was changed"
    target.ask(f"idle {SEVERAL_BATCHES} inner")
    assert_whole(recording.stop(), work=2 * SEVERAL_BATCHES, outer=1, inner=1)
    assert unfinished(recording) == ["inner", "outer"]
    for name in ("inner", "outer"):
        (span,) = recording.spans(name=name)
        assert (span["ts"] + span["dur"]) * 1000 == pytest.approx(recording.report["duration_ns"])
    assert target.ask("enabled") == "0"


@pytest.mark.guest
def test_threads_that_end_and_pass_their_buffer_on(recorded):
    target, recording = recorded
    target.ask("threads 7")
    assert_whole(recording.stop(), work=140)
    assert len({span["tid"] for span in recording.spans()}) == 20


@pytest.mark.guest
@pytest.mark.parametrize("ending", ["kill", "exit", "crash", "return"])
def test_the_last_batch_of_a_process_that_ends(recorded, ending):
    target, recording = recorded
    target.ask("work 5")
    target.ask("idle 6 inner")
    extra = {"exit": {"exiting": 1}, "crash": {"crashing": 1}}.get(ending, {})
    if ending == "kill":
        os.kill(target.pid, signal.SIGKILL)
    elif ending == "return":
        target.finish()
    else:
        target.tell(ending)
    assert_whole(recording.wait(), work=11, outer=1, inner=1, **extra)
    assert unfinished(recording) == sorted(["inner", "outer", *extra])


@pytest.mark.guest
def test_a_forked_child_that_is_gone_at_once(recorded):
    target, recording = recorded
    target.ask("work 3")
    child = int(target.ask("fork 100"))
    assert_whole(recording.stop(), work=103, forking=1)
    assert sum(span["pid"] == span["tid"] == child for span in recording.spans()) == 100


@pytest.mark.guest
def test_a_forked_child_that_fills_batches_before_it_is_probed(recorded):
    target, recording = recorded
    with paused(recording):
        gone = int(target.ask(f"fork {SEVERAL_BATCHES}"))
        staying = int(target.ask(f"fork {SEVERAL_BATCHES} stay"))
        target.read()
    recording.stop()
    pids = [span["pid"] for span in recording.spans(name="work")]
    assert pids.count(gone) == pids.count(staying) == SEVERAL_BATCHES
    assert recording.source("scopes")["lost"] == 0


def test_a_forked_child_counts_what_it_could_not_keep(recorded):
    target, recording = recorded
    with paused(recording):
        target.ask("fork 400000")
    source = recording.stop().source("scopes")
    assert source["lost"] > 0 and source["events"] + source["lost"] == 400_001


@pytest.mark.guest
@pytest.mark.parametrize("how", ["exec", "thread-exec"])
def test_scopes_before_and_after_exec(recorded, program, how):
    target, recording = recorded
    assert target.ask(f"{how} 5 {program}") == "ready"
    # A single uprobe ends with the main thread, but its semaphore stays up until its next hit.
    first_hits = 2000 if how == "thread-exec" else 0
    target.ask(f"names {first_hits}")
    wait_until(lambda: target.ask("enabled") == "1")
    target.ask(f"work {SEVERAL_BATCHES}")
    assert recording.stop().count("work") == 5 + SEVERAL_BATCHES
    assert recording.report["lost"] <= first_hits


@pytest.mark.guest
def test_a_library_that_is_loaded_and_unloaded_later(recorded, library):
    target, recording = recorded
    assert target.ask(f"load 0 {library}") == "1"
    wait_until(lambda: target.ask("enabled") == "1")
    target.ask("call 9")
    assert target.ask("unload") == "1"
    assert len(recording.stop().spans("library", "library_work")) == 9


def test_a_library_that_was_reached_late_is_reported(recorded, library):
    target, recording = recorded
    with paused(recording):
        target.ask(f"load 0 {library}")
        target.ask("call 9")
    wait_until(lambda: target.ask("enabled") == "1")
    source = recording.stop().source("scopes")
    assert (source["status"], source["events"], source["lost_unknown"]) == ("partial", 0, True)


def test_a_command_and_what_it_runs_and_loads_are_whole(tmp_path, program, library):
    script = f"{program} 'work 4'; {program} 'load 0 {library}' 'call 3'; true"
    run("-o", tmp_path / "out", "--", "sh", "-c", script)
    result = report(tmp_path / "out")
    assert {op["name"]: op["count"] for op in own_ops(result)} == {"work": 4, "library_work": 3}
    assert {source["status"] for source in result["sources"]} == {"ok"}


def test_signal_handlers_that_interrupt_a_scope(recorded):
    target, recording = recorded
    scopes = int(target.ask("signals 300"))
    assert_whole(recording.stop(), work=scopes, handler=300)
    assert recording.report["events"] == scopes + 600


def test_nesting_deeper_than_the_stack_of_open_scopes(recorded):
    target, recording = recorded
    target.ask("nest 100")
    assert_whole(recording.stop(), work=5000, nested=100)
    spans = sorted(recording.spans(name="nested"), key=lambda span: span["ts"])
    ends = [round(span["ts"] + span["dur"], 3) for span in spans]
    assert ends == sorted(ends, reverse=True) and not unfinished(recording)


def test_more_names_than_a_batch_holds(recorded):
    target, recording = recorded
    target.ask("names 3")
    assert_whole(recording.stop(), **{f"{p}{n:02}": 3 for p in "abcdefghi" for n in range(50)})


def test_fibers_that_move_between_threads_or_stay_suspended(recorded):
    target, recording = recorded
    target.ask("fibers 100")
    target.ask("suspend")
    assert_whole(recording.stop(), fiber=101, resume=101)
    assert unfinished(recording) == ["fiber"]


def test_children_that_end_while_their_siblings_wait_for_a_link(recorded):
    target, recording = recorded
    emitted = int(target.ask("forks 200"))
    assert_whole(recording.stop(), work=emitted)


def test_the_buffers_of_ended_threads_are_reused(recorded):
    target, recording = recorded
    assert int(target.ask("churn 4000")) * 4096 < 16 * 2**20
    assert_whole(recording.stop(), work=4000)


def test_scopes_come_back_after_handlers_jump_out_of_them(recorded):
    target, recording = recorded
    target.ask("jumps 50")
    assert recording.stop().count("work") == 10


def test_seccomp(start, record, program):
    filtered, strict = start(program), start(program)
    assert filtered.ask("seccomp 0 filter") == strict.ask("seccomp 0 strict") == "0"
    recording = record("--pid", f"{filtered.pid},{strict.pid}")
    assert (filtered.ask("threads 1"), strict.ask("work 5")) == ("20", "5")
    assert recording.stop().count("work") == 20
    assert "strict seccomp" in recording.source("scopes")["reason"]


@pytest.mark.guest
@pytest.mark.parametrize("command", ["parallel 60000", "threads 6000"])
def test_recorded_plus_lost_is_emitted(start, record, program, command):
    target = start(program)
    recording = record("--pid", target.pid, "--sources", "scopes", "--buffer-size", "64K")
    with paused(recording):
        emitted = int(target.ask(command))
    source = recording.stop().source("scopes")
    assert source["lost"] > 0 and source["events"] + source["lost"] == emitted
    assert f"{source['lost']:,}" in recording.summary


def test_each_recording_has_only_its_own_scopes(start, record, program):
    target = start(program)
    for count in (SEVERAL_BATCHES, 0, 17):
        target.ask("work 1000")
        recording = record("--pid", target.pid, "--sources", "scopes")
        target.ask(f"work {count}")
        assert_whole(recording.stop(), **({"work": count} if count else {}))


def test_two_recordings_at_once_and_several_rings(start, record, program):
    target = start(program)
    recordings = [record("--pid", target.pid, "--rings", rings) for rings in (1, 2)]
    emitted = int(target.ask("parallel 50000"))
    for recording in recordings:
        assert_whole(recording.stop(), work=emitted)
    assert target.ask("enabled") == "0"


@pytest.mark.guest
def test_killing_ebprof_releases_the_target_and_keeps_the_capture(recorded):
    target, recording = recorded
    target.ask("idle 12 inner")
    wait_until(lambda: '"work"' in run("report", recording.folder, "--json", check=False).stdout)
    recording.kill()
    wait_until(lambda: target.ask("enabled") == "0")
    assert recording.report["truncated"] and recording.count("work") == 12
    assert recording.count("outer") == recording.count("inner") == 1
