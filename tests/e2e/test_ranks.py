"""The late rank of a merged job. tests/unit/test_ranks.c has the rules, with exact times."""

import pytest
from harness import ROOT, report, run
from made_up_ranks import write_ranks

# Of programs/mpi_ranks.c on Open MPI, where rank 1 computes 20 ms longer in each step. Each rank
# was recorded as by a host of its own, with wall clocks that are seconds apart.
KEPT = ROOT / "tests/data/format-1-ranks.ebprof"


def late_ranks(result):
    return [rank["rank"] for rank in result["ranks"] if rank["late"]]


def merged(folder, captures, *options):
    return run("merge", *captures, "-o", folder / "out", *options).stdout, report(folder / "out")


def test_the_late_one_of_64_ranks_that_spin(tmp_path):
    captures = write_ranks(tmp_path / "in", 64, 30, late=41)
    summary, result = merged(tmp_path, captures)
    verdict, ranks = result["verdict"], result["ranks"]
    assert (verdict["primary"], late_ranks(result)) == ("straggler", [41])
    assert "waiting for rank 41 on node41" in verdict["headline"]
    assert 0.55 < verdict["share"] < 0.62
    assert [(rank["rank"], rank["host"]) for rank in ranks] == [(n, f"node{n}") for n in range(64)]
    late = ranks.pop(41)
    assert (late["cause"], late["cause_in"], late["times_last"]) == ("cpu_compute", "forward", 30)
    assert late["lateness_ns"] == pytest.approx(6e6, rel=0.05)
    for rank in ranks:
        assert rank["waiting_ns"] == pytest.approx(6e6, rel=0.05)
        assert rank["step_ns"] == late["step_ns"] and rank["cause"] is None

    assert len({step["step_num"] for step in verdict["slowest_steps"]}) == 3

    table = summary.split("\nRank ")[1].split("\n\n")[0].splitlines()
    assert len(table) == 8 and table[1].split()[:3] == ["41", "node41", "4242"]
    assert len(result["warnings"]) < 5


@pytest.mark.parametrize("skew_us", [0, 3_300, 2_000_000])
@pytest.mark.parametrize("late", [5, None])
def test_wall_clocks_that_are_off_change_nothing(tmp_path, skew_us, late):
    captures = write_ranks(tmp_path / "in", 8, 30, late, skew_us=skew_us)
    _, result = merged(tmp_path, captures, "--format", "none")
    assert late_ranks(result) == ([late] if late else [])
    assert result["verdict"]["primary"] == ("straggler" if late else "cpu_compute")


def test_no_other_rank_is_blamed_for_one_that_is_missing(tmp_path):
    captures = write_ranks(tmp_path / "in", 8, 30, late=7)
    _, result = merged(tmp_path, captures[:7], "--format", "none")
    assert (result["verdict"]["primary"], late_ranks(result)) == ("collective", [])
    assert any("Only 7 of the job's 8 ranks" in line for line in result["verdict"]["evidence"])


def test_one_rank_alone_is_not_judged(tmp_path):
    result = report(write_ranks(tmp_path / "in", 2, 30, late=1)[0])
    (rank,) = result["ranks"]
    assert (rank["rank"], rank["collectives"], rank["matched"]) == (0, 30, 0)
    assert rank["late"] is rank["lateness_ns"] is rank["waiting_ns"] is None
    assert result["verdict"]["primary"] == "collective"
    assert "Record all ranks" in result["verdict"]["recommendations"][0]


def test_a_real_job_on_three_hosts():
    result = report(KEPT)
    late = result["ranks"][1]
    assert (result["verdict"]["primary"], late_ranks(result)) == ("straggler", [1])
    assert (late["host"], late["cause"], late["cause_in"]) == ("node1", "cpu_compute", "forward")
    assert late["lateness_ns"] == pytest.approx(20e6, rel=0.2)


def test_each_hosts_interfaces_keep_their_own_namespace_and_pci_address(tmp_path):
    """Hosts repeat both, and a connection would find another host's interface and PCIe link."""
    host = ROOT / "tests/data/format-1-host.ebprof"
    (own,) = report(host)["network"]["interfaces"]
    other = write_ranks(tmp_path / "in", 1, 3, None)

    _, result = merged(tmp_path, [host, *other], "--format", "none")
    (first,) = result["network"]["interfaces"]
    assert (first["netns"], first["pci_address"]) == (own["netns"], own["pci_address"])

    (tmp_path / "later").mkdir()
    _, result = merged(tmp_path / "later", [*other, host], "--format", "none")
    (later,) = result["network"]["interfaces"]
    assert later["netns"] != own["netns"]
    assert {flow["netns"] for flow in result["network"]["flows"]} == {later["netns"]}
    assert later["pci_address"] == later["name"].replace(own["name"], own["pci_address"])
    assert later["pci_address"] != own["pci_address"]
