"""The mpi source, on the real Open MPI and MPICH."""

import pytest
from harness import ROOT, chrome_events, report, run, spans, wait_until
from mpi import ALONE, build_mpi

LIBRARIES = ["openmpi", "mpich"]


def calls(events):
    """Name, bytes and whether it is in the world, in order."""
    found = sorted(spans(events, "mpi"), key=lambda span: span["ts"])
    return [
        (s["name"], s["args"].get("bytes"), s["args"]["communicator"] == "world") for s in found
    ]


def each_call(library):
    return [
        ("MPI_Barrier", None, True),
        ("MPI_Allreduce", 800, True),
        ("MPI_Allreduce", 28, False),
        ("MPI_Allgather", 20, True),
        ("MPI_Gatherv", None, False),
        ("MPI_Bcast", 48 if library == "openmpi" else None, True),
    ]


@pytest.mark.parametrize("library", [pytest.param("openmpi", marks=pytest.mark.guest), "mpich"])
def test_collectives_have_their_sizes_and_communicators(start, record, library):
    rank = start(build_mpi("mpi_calls.c", library), env=ALONE)
    recording = record("--pid", rank.pid, "--sources", "mpi")
    assert rank.ask("each") == "done"
    recording.stop()

    assert calls(recording.events) == each_call(library)
    found = recording.spans("mpi")
    assert len({span["args"]["communicator"] for span in found}) == 2
    assert not any("unfinished" in span["args"] for span in found)
    assert recording.source("mpi")["status"] == "ok"
    assert rank.finish() == 0


def test_a_command_is_traced_by_default_from_its_start(tmp_path):
    run("-o", tmp_path, "--", build_mpi("mpi_calls.c"), input="each\n", env=ALONE)
    assert calls(chrome_events(tmp_path)) == each_call("openmpi")


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_call_that_an_error_handler_leaves_is_unfinished_and_hides_nothing(
    start, record, library
):
    rank = start(build_mpi("mpi_calls.c", library), env=ALONE)
    recording = record("--pid", rank.pid, "--sources", "mpi")
    assert [rank.ask(word) for word in ("jump", "each", "jump")] == ["done"] * 3
    recording.stop()

    failed = ("MPI_Bcast", 4, False)
    assert calls(recording.events) == [failed, *each_call(library), failed]
    left = [span["dur"] for span in recording.spans("mpi") if "unfinished" in span["args"]]
    # Open MPI jumps to the handler's caller, where an exit's probe sees it go.
    assert len(left) == 2 and (library == "openmpi" or left == [0, 0])
    assert rank.finish() == 0


def test_a_call_that_hangs_is_saved_once_even_if_ebprof_is_killed(start, record):
    rank = start(build_mpi("mpi_calls.c", "mpich"), env=ALONE)
    recording = record("--pid", rank.pid, "--sources", "mpi")
    killed = record("--pid", rank.pid, "--sources", "mpi")
    assert rank.ask("hang") == "hanging"
    wait_until(lambda: report(killed.folder)["ops"])
    killed.kill()
    recording.stop()

    for result in recording.report, report(killed.folder):
        assert [(op["name"], op["count"], op["unfinished"]) for op in result["ops"]] == [
            ("MPI_Bcast", 1, 1)
        ]


def test_only_a_target_with_the_library_has_the_source(start, record):
    sleeper = start("sh", "-c", "echo ready; read line")
    by_default = record("--pid", sleeper.pid).stop()
    named = record("--pid", sleeper.pid, "--sources", "+mpi").stop()

    assert "mpi" not in [source["name"] for source in by_default.report["sources"]]
    assert named.source("mpi")["reason"] == "no target has loaded its library"


def test_a_rank_that_the_probes_slow_is_warned_of(start, record):
    rank = start(build_mpi("mpi_calls.c"), env=ALONE)
    recording = record("--pid", rank.pid, "--sources", "mpi", "--format", "none")
    assert rank.ask("many") == "done"
    recording.stop()

    assert (recording.count("MPI_Barrier"), recording.report["lost"]) == (50000, 0)
    is_frequent = 50000 / (recording.report["duration_ns"] / 1e9) > 10000
    assert ("--sources -mpi" in recording.summary) == is_frequent


def test_a_kept_capture(tmp_path):
    """Of MPICH: a call that a handler left, one of each, and one that hangs."""
    run("export", ROOT / "tests/data/format-1-mpi.ebprof", "-o", tmp_path / "trace.json")
    events, failed = chrome_events(tmp_path), ("MPI_Bcast", 4, False)
    assert calls(events) == [failed, *each_call("mpich"), failed]
    left, hung = sorted(s["dur"] for s in spans(events, "mpi") if "unfinished" in s["args"])
    assert left == 0 and 1.3e6 < hung < 2e6
