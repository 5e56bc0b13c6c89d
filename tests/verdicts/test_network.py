"""Faults of the network, planted between two namespaces, and healthy jobs that resemble them."""

import re
import sys
from pathlib import Path

import pytest
from harness import PROGRAMS as E2E_PROGRAMS
from harness import build

PROGRAMS = Path(__file__).parent / "programs"
PORT = 7000
MB = 1 << 20
PEER = f"10.77.0.2:{PORT}"


class Stage:
    """A client on one host and a server on the other. See programs/talk.c for what they do."""

    def __init__(self, hosts, start, record):
        self.near, self.far = hosts
        self.start, self.record = start, record

    def talker(self, host, role, words):
        words = words.split()
        program = [build(PROGRAMS / "talk.c")]
        if words[0] == "python":
            program = ["/usr/bin/python3", "-IS", PROGRAMS / "talk.py"]
        return self.start(*host.command(*program, role, self.far.address, PORT, *words))

    def lose(self, percent, sender, receiver):
        """Single packets, and not the batches that veth would pass on whole."""
        sender.run(*"ip link set wire gso_max_segs 1".split())
        receiver.drop(f"meta l4proto tcp numgen random mod 1000 < {round(10 * percent)}")

    def delay(self, seconds):
        places = [word for host in (self.near, self.far) for word in (host.name, host.address)]
        self.start(sys.executable, "-IS", E2E_PROGRAMS / "long_path.py", seconds, *places)

    def report(self, client, server, watch="client", seconds=1.2):
        ends = {"server": self.talker(self.far, "listen", server)}
        ends["client"] = self.talker(self.near, "connect", client)
        self.pids = {name: end.pid for name, end in ends.items()}
        pids = ",".join(str(self.pids[name]) for name in watch.split())
        return self.record("--pid", pids, "-d", seconds, "--format", "none").wait().report


@pytest.fixture
def stage(hosts, start, record):
    return Stage(hosts, start, record)


def cases(names, **by_name):
    return pytest.mark.parametrize(names, by_name.values(), ids=by_name)


def words_of(report):
    verdict = report["verdict"]
    return "\n".join([verdict["headline"], *verdict["evidence"], *verdict["recommendations"]])


SEND, RECEIVE = f"send={MB}", f"recv={MB}"
EXCHANGE, ANSWER = f"steps work=10000 {SEND} {RECEIVE}", f"{RECEIVE} {SEND}"


@cases(
    "client, server, rate",
    c_steps=(EXCHANGE, ANSWER, "200mbit"),
    python_asyncio=(f"python asyncio {SEND}", RECEIVE, "30mbit"),
)
def test_a_shaped_link_at_the_sender(client, server, rate, stage, expect):
    stage.near.limit_rate(rate)
    report = stage.report(client, server)
    if expect(report, "network_bandwidth"):
        assert re.search(rf"sending to {PEER}, at \d+% of the link's rate", words_of(report))
        assert f"is shaped to {rate.removesuffix('mbit')} Mb/s" in words_of(report)
        assert 0 <= report["verdict"]["compute_to_comm_ratio"] < 1


@cases(
    "client, rate",
    c_polls=(f"poll {RECEIVE}", "100mbit"),
    python_with_a_timeout=(f"python timeout {RECEIVE}", "10mbit"),
)
def test_a_shaped_link_at_the_receiver(client, rate, stage, expect):
    stage.far.limit_rate(rate)
    report = stage.report(client, SEND)
    if expect(report, "network_bandwidth"):
        assert f"receiving from {PEER}, at " in words_of(report)
        assert "link's rate" not in words_of(report)


def test_a_small_send_buffer(stage, expect):
    stage.delay(0.01)
    report = stage.report(f"cubic sndbuf=16384 {SEND}", RECEIVE)
    if expect(report, "network_bandwidth"):
        assert "SO_SNDBUF" in words_of(report)


@cases(
    "client, server, percent",
    c_steps=(EXCHANGE, ANSWER, 8),
    python_requests=("python timeout send=200 recv=200", "recv=200 send=200", 3),
)
def test_loss_on_the_way_out(client, server, percent, stage, expect):
    stage.lose(percent, stage.near, stage.far)
    expect(stage.report(client, server), "network_loss")


def test_loss_on_the_way_in(stage, expect):
    stage.lose(8, stage.far, stage.near)
    report = stage.report(RECEIVE, SEND)
    (flow,) = report["network"]["flows"]
    assert flow["out_of_order_segments"] <= flow["received_segments"]
    assert flow["segment_bytes"] == 1448 and flow["listening"] is False
    expect(report, "network_loss")


@cases(
    "client, server, words",
    c_slow_reader=(SEND, "recv=65536 rest=5000", "to read what was sent"),
    c_slow_rank_elsewhere=(EXCHANGE, f"rest=60000 {ANSWER}", "to send"),
    c_slow_stream=("recv=65536", "send=65536 rest=10000", "to send"),
    python_slow_responder=(
        "python asyncio send=200 recv=8192",
        "recv=200 rest=20000 send=8192",
        "to send",
    ),
)
def test_a_slow_peer(client, server, words, stage, expect):
    report = stage.report(client, server)
    if expect(report, "network_peer"):
        assert f"waiting for {PEER} {words}" in words_of(report)


def test_a_long_path(stage, expect):
    stage.delay(0.01)
    report = stage.report("steps send=200 recv=200", "recv=200 send=200")
    if expect(report, "network_peer"):
        assert "latency" in report["verdict"]["headline"]


def test_a_late_rank(stage, expect):
    report = stage.report(
        "steps work=2000 send=65536 recv=65536",
        "steps work=40000 recv=65536 send=65536",
        watch="client server",
    )
    if expect(report, "straggler"):
        assert f"({stage.pids['server']}), which is late" in report["verdict"]["headline"]
        assert "middle" in words_of(report)


def test_healthy_server_between_requests(stage, expect):
    server = "python asyncio recv=200 work=1000 send=200"
    report = stage.report("send=200 recv=200 rest=50000", server, watch="server")
    assert [flow["listening"] for flow in report["network"]["flows"]] == [True]
    expect(report, "idle")


def test_healthy_talker_that_mostly_computes(stage, expect):
    client = "steps work=20000 send=65536 recv=65536"
    expect(stage.report(client, "recv=65536 send=65536"), "cpu_compute")
