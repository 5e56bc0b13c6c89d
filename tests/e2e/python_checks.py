"""What the source python must do for any interpreter. The tests of each one inherit these."""

import collections
import subprocess
from types import SimpleNamespace

import pytest
from harness import PATIENCE, PROGRAMS, ROOT, Recording, Target, build, wait_until
from python_stacks import (
    JOB,
    Frame,
    having,
    job_command,
    line_of,
    names,
    on_cpu_stacks,
    places,
    py_spy_dump,
    py_spy_samples,
    python_part,
)

SOURCES = ROOT / "user/sources/python"
RATE = ["--sample-rate", 997]
LOOP = "_PyEval_EvalFrameDefault"
WAIT = "wait for the GIL"
HELD_US = 200_000


def embedding(headers, library):
    """A program that is Python by way of that libpython."""
    return build("python_embedded.c", f"-I{headers}", str(library), "-Wl,--allow-shlib-undefined")


def gil_waits(recording):
    return {thread["tid"]: thread["gil_wait_ns"] for thread in recording.report["threads"]}


def check_callback(stacks):
    wanted = ["for_cpu_time", "outer", "c_calls_back", "middle", "inner", "c_spins"]
    first_line = line_of("def outer():")
    for stack in having(having(stacks, "outer"), "c_spins"):
        assert [name for name in names(stack) if name in wanted] == wanted
        at = names(stack).index("outer")
        assert "ffi_call" in names(stack[at : names(stack).index("c_calls_back")])
        assert not stack[0].is_python
        assert LOOP not in names(stack)
        assert stack[at] == Frame("outer", str(JOB), first_line + 1, first_line)


def check_held(recording, holder, rounds, answer):
    """After the job's `hold`, which gave this answer."""
    waiter, delay_ns = map(int, answer.split())
    waits = [span for span in recording.spans("python", WAIT) if span["tid"] == waiter]
    # Each is 40 sleeps. On a loaded machine the waiter may be late for its first.
    long = [span for span in waits if span["dur"] > HELD_US / 2]
    assert len(long) == rounds
    assert {span["args"]["holder_tid"] for span in long} == {holder}
    assert gil_waits(recording)[waiter] >= 1000 * sum(span["dur"] for span in waits) - 1000
    assert 1000 * sum(span["dur"] for span in long) <= delay_ns


def check_refused(recording, reason):
    assert recording.source("python")["status"] == "unavailable"
    assert reason in recording.source("python")["reason"]
    assert recording.report["python"] is None
    assert set(gil_waits(recording).values()) == {None}
    stacks = on_cpu_stacks(recording)
    assert having(stacks, "c_spins") and not any(map(python_part, stacks))


def record_refusal(interpreter, reason, start, record):
    target = start(*job_command(interpreter))
    recording = record("--pid", target.pid, *RATE)
    target.ask("callback 0.05")
    wait_until(lambda: reason.encode() in (recording.folder / "capture.ebprof").read_bytes())
    check_refused(recording.stop(), reason)


class PythonChecks:
    """Needs the fixture `python`, which has a version, a program and a folder of headers."""

    @pytest.fixture(scope="class")
    @classmethod
    def job(cls, python, tmp_path_factory):
        folder = tmp_path_factory.mktemp("python")
        target = Target(*job_command(python.program))
        job = SimpleNamespace(pid=target.pid, recording=None)
        try:
            job.parked = int(target.ask("park"))
            job.recording = Recording(folder / "out", "--pid", target.pid, "--read-only", *RATE)
            target.ask("spin_until_told")
            job.dump = py_spy_dump(target.pid)
            target.ask("")
            target.ask("busy_until_told")
            job.spied = py_spy_samples(target.pid, "mixture", folder / "spied")
            for command in ["", "callback 0.1", "calls 0.2", "deep 0.05", "long_function 0.05"]:
                target.ask(command)
            job.addresses = int(target.ask("churn 70"))
            job.held = target.ask("hold 2")
            job.stacks = on_cpu_stacks(job.recording.stop())
            yield job
        finally:
            target.kill()
            if job.recording:
                job.recording.kill()

    def test_the_offsets_are_those_of_the_headers(self, python, tmp_path):
        sources = [PROGRAMS / "python_layout.c", SOURCES / "layouts_x86_64.c"]
        includes = [f"-I{ROOT}", f"-I{ROOT}/user", f"-I{python.headers}"]
        subprocess.run(["gcc", *includes, *sources, "-o", tmp_path / "layout"], check=True)
        result = subprocess.run([tmp_path / "layout"], capture_output=True, text=True)
        assert (result.stdout, result.returncode) == ("", 0)

    def test_every_instruction_has_the_line_that_python_gives_it(self, python, tmp_path):
        library = tmp_path / "lines.so"
        flags = ["-O2", "-shared", "-fPIC", f"-I{ROOT}/user"]
        subprocess.run(["gcc", *flags, SOURCES / "lines.c", "-o", library], check=True)
        command = [python.program, PROGRAMS / "python_lines.py", library]
        assert int(subprocess.check_output(command, timeout=PATIENCE)) > 5000

    def test_the_interpreter_is_read(self, python, job):
        assert job.recording.source("python")["status"] == "ok"
        (process,) = job.recording.report["python"]["processes"]
        assert process["version"].startswith(python.version)

    def test_a_thread_in_c_is_where_py_spy_says(self, python, job):
        (found,) = set(map(places, having(job.stacks, "c_spins_until_told")))
        assert found in job.dump
        method = "計算" if python.version == "3.10" else "Größe.計算"
        assert [name for name, _, _ in found[-4:]] == [method, "generator", "coroutine", "awaited"]
        assert found[-5] == ("odd", "/🐍/odd.py", 4)

    def test_a_sleeping_thread_is_where_py_spy_says(self, job):
        thread = next(t for t in job.recording.report["threads"] if t["tid"] == job.parked)
        found = [
            (frame["name"], frame["file"], frame["line"])
            for frame in reversed(thread["last_stack"]["frames"])
            if frame["kind"] == "python"
        ]
        assert tuple(found) in job.dump and found[-1][0] == "awaited"

    def test_a_busy_thread_has_py_spys_distribution(self, job):
        ours, theirs = collections.Counter(), job.spied
        for stack, count in having(job.stacks, "mixture").items():
            ours[places(stack)] += count
        assert [stack for stack, _ in ours.most_common(2)] == [s for s, _ in theirs.most_common(2)]
        for stack in ours + theirs:
            share = theirs[stack] / theirs.total()
            assert ours[stack] / ours.total() == pytest.approx(share, abs=0.15)

    def test_frames_interleave_through_a_callback(self, job):
        check_callback(job.stacks)

    def test_samples_that_land_within_a_call_or_return_are_in_order(self, job):
        wanted = ["<module>", "calls", "for_cpu_time", "tiny_calls", "<lambda>", "__init__"]
        for stack in having(job.stacks, "tiny_calls"):
            found = [frame.name.rpartition(".")[2] for frame in python_part(stack)]
            assert found == wanted[: len(found)]
            assert names(stack).index("PyEval_EvalCode") < names(stack).index("<module>")
            # A loop that has no frame yet, or any more, can only be the innermost.
            innermost = stack.index(python_part(stack)[-1])
            assert LOOP not in names(stack[:innermost])

    def test_samples_in_a_loop_that_is_starting_are_readable(self, job):
        torn = [
            n for stack, n in job.stacks.items() if "[unreadable Python frames]" in names(stack)
        ]
        assert sum(torn) <= 0.01 * sum(having(job.stacks, "tiny_calls").values())

    def test_deep_recursion_says_where_it_is_cut(self, job):
        for stack in having(having(job.stacks, "recurse"), "c_spins"):
            within = python_part(stack[names(stack).index("[more Python frames]") :])
            assert names(within) == ["recurse"] * 253 + ["for_cpu_time", "inner"]
            assert within == python_part(stack)
            assert not stack[0].is_python

    def test_the_end_of_a_long_function_has_its_line(self, job):
        for stack in having(having(job.stacks, "long"), "c_spins"):
            assert Frame("long", "long.py", 3002, 1) in stack

    def test_code_at_a_reused_address_has_its_own_name(self, job):
        assert job.addresses < 35
        seen = set()
        for stack in having(having(job.stacks, "churn"), "c_spins"):
            made, called = python_part(stack)[-2:]
            number = int(made.name.removeprefix("made_"))
            assert made == Frame(f"made_{number}", f"made_{number}.py", number + 1, 1)
            assert called.name == ("uneven" if number % 2 else "even")
            seen.add(number)
        assert len(seen) > job.addresses

    def test_a_thread_that_is_kept_from_the_gil(self, job):
        check_held(job.recording, job.pid, 2, job.held)
        assert gil_waits(job.recording)[job.parked] == 0
