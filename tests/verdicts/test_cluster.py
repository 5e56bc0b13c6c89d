"""A real Open MPI job on three hosts whose clocks differ by seconds, under the real mpirun."""

import shlex
import subprocess

import readers
from cluster import assert_aligned, cluster
from harness import EBPROF, PATIENCE, report, run
from mpi import build_mpi

STEPS = 150
NOBODY = -1


def write_login(path, nodes):
    """What mpirun takes for ssh."""
    cases = (
        f'{node.address}) shift; exec {shlex.join(node.command("sh", "-c"))} "$*";;\n'
        for node in nodes
    )
    path.write_text(f"#!/bin/sh\ncase $1 in\n{''.join(cases)}esac\nexit 1\n")
    path.chmod(0o755)
    return path


def record_job(folder, slow_rank):
    with cluster(folder, 0, 7.3, -4.1) as nodes:
        settings = {
            "plm_rsh_agent": write_login(folder / "login", nodes),
            "plm_rsh_no_tree_spawn": 1,
            "pml": "ob1",
            "btl": "tcp,self",
            "rtc": "^hwloc",
            # Three ranks share two cores.
            "mpi_yield_when_idle": 1,
        }
        command = nodes[0].command(
            *("mpirun.openmpi", "--allow-run-as-root", "--bind-to", "none"),
            *(word for setting in settings.items() for word in ("--mca", *setting)),
            *("--host", ",".join(node.address for node in nodes)),
            *(EBPROF, "-o", folder / "job", "--", build_mpi("mpi_training.c"), STEPS, slow_rank),
        )
        printed = subprocess.check_output(command, text=True, timeout=PATIENCE)
    assert printed.count(f"total {sum(3 * step + 3 for step in range(STEPS))}\n") == 3
    run("merge", folder / "job", "-o", folder / "merged")
    return report(folder / "merged")


def test_the_hosts_merge_within_200_us_and_the_slow_rank_is_named(tmp_path):
    merged = record_job(tmp_path, slow_rank=1)

    assert_aligned(merged, within_ns=200_000)
    assert [(rank["rank"], rank["host"], rank["late"]) for rank in merged["ranks"]] == [
        (rank, f"node{rank}", rank == 1) for rank in range(3)
    ]
    late = merged["ranks"][1]
    assert (late["cause"], late["cause_in"]) == ("cpu_compute", "forward")
    assert len(readers.xspace_files(tmp_path / "merged")) == 3
    assert "rank 1 on node1" in run("report", tmp_path / "job").stdout


def test_equal_ranks_get_no_straggler(tmp_path, expect):
    """One of three on two cores may really be late, but then for want of a CPU."""
    merged = record_job(tmp_path, slow_rank=NOBODY)

    assert_aligned(merged, within_ns=200_000)
    assert "cpu_compute" not in [rank["cause"] for rank in merged["ranks"]]
    expect(merged, "idle")
