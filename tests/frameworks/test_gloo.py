"""A real torch.distributed job on three hosts whose clocks differ by seconds, through `remote`."""

import contextlib
import os
import subprocess

import environments
import pytest
from cluster import assert_aligned, cluster
from harness import EBPROF, PATIENCE, read_line, report, run
from serving import Server

SLOW_RANK = 2


@pytest.fixture(scope="module")
def fetched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gloo")
    program = environments.python("pytorch"), environments.PROGRAMS / "gloo_training.py"
    with cluster(folder, 0, -3.7, 11.2) as nodes, contextlib.ExitStack() as ending:
        ranks, addresses = [], []
        for number, node in enumerate(nodes):
            variables = dict(RANK=str(number), WORLD_SIZE="3", GLOO_SOCKET_IFNAME="wire")
            command = node.command(*program, folder / "rendezvous", SLOW_RANK)
            rank = subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | variables)
            ending.callback(rank.wait)
            ending.callback(rank.kill)
            ranks.append(rank)
        for node, rank in zip(nodes, ranks, strict=True):
            assert read_line(rank.stdout) == "ready\n"
            addresses.append(f"{node.address}:6009")
            listen = ("--listen", addresses[-1], "--insecure")
            ending.callback(Server("--pid", rank.pid, *listen, prefix=node.command()).kill)
        remote = (EBPROF, "remote", *addresses, "--insecure", "-d", "3s", "-o", folder / "job")
        subprocess.run(nodes[0].command(*remote), check=True, timeout=PATIENCE)
        assert [rank.poll() for rank in ranks] == [None] * 3
    return folder / "job"


def assert_the_slow_rank_is_named(merged):
    assert [rank["late"] for rank in merged["ranks"]] == [n == SLOW_RANK for n in range(3)]
    late = merged["ranks"][SLOW_RANK]
    assert (late["host"], late["cause"], late["cause_in"]) == ("node2", "cpu_compute", "augment")
    assert merged["verdict"]["primary"] == "straggler"


def test_remote_aligns_the_hosts_and_names_the_slow_rank(fetched):
    merged = report(fetched)
    assert_aligned(merged, within_ns=200_000)
    assert_the_slow_rank_is_named(merged)


def test_the_captures_alone_are_enough(fetched, tmp_path):
    run("merge", *sorted((fetched / "hosts").iterdir()), "--format", "none", "-o", tmp_path)
    merged = report(tmp_path)
    assert_aligned(merged, within_ns=200_000)
    assert_the_slow_rank_is_named(merged)
