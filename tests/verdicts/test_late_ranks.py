"""Faults planted in one rank of a real Open MPI job, whose other ranks spin while they wait."""

import pytest
from harness import report, run
from mpi import build_mpi

MPIRUN = (
    *("mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
    *("--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "mpi_yield_when_idle", "0"),
)


@pytest.fixture
def record(tmp_path):
    def recorded(fault, *options, ranks=3, steps=30, halo=False):
        job = *MPIRUN, "-n", ranks, build_mpi("mpi_ranks.c"), fault, steps, *["halo"] * halo
        run("-o", tmp_path / "out", "--format", "none", *options, "--", *job)
        return report(tmp_path / "out")

    return recorded


def late_ranks(result):
    return [
        (rank["rank"], rank["cause"], rank["cause_in"]) for rank in result["ranks"] if rank["late"]
    ]


@pytest.mark.parametrize(
    "fault, ranks, cause, scope",
    [
        ("compute", 3, "cpu_compute", "forward"),
        ("sleep", 3, "idle", "load"),
        ("pairs", 4, "idle", "load"),
    ],
)
def test_a_late_rank(fault, ranks, cause, scope, record, expect):
    result = record(fault, ranks=ranks)
    if expect(result, "straggler"):
        assert late_ranks(result) == [(1, cause, scope)]


def test_neighbours_that_spin_in_mpi_waitall_are_not_named(record, expect):
    result = record("sleep", ranks=4, halo=True)
    if expect(result, "straggler"):
        assert late_ranks(result) == [(1, "idle", "load")]


@pytest.mark.parametrize("fault", ["none", "rotating"])
def test_no_rank_is_always_late(fault, record):
    result = record(fault)
    assert result["verdict"]["primary"] != "straggler" and not late_ranks(result)


def test_a_rank_that_hangs(record, expect):
    """Its neighbours never arrive either, since they wait for its message."""
    result = record("hang", "--duration", "2.5s", ranks=4, steps=12, halo=True)
    if expect(result, "straggler"):
        assert [rank["never_arrived"] for rank in result["ranks"]] == [False, True, False, False]
