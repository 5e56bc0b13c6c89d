"""A long wait for a socket is a span that names the peer, and no other wait is."""

import os
import socket
from pathlib import Path

import pytest
from harness import PATIENCE, build, run, spans, wait_until
from waiting import WAITER, assert_names, end_of, is_unfinished, let_sleep

CONNECT = "peer = socket.create_connection({!r})"
# Each waits for the `files`.
POLLS = {
    "select": "select.select(files, [], [], {})",
    "poll": "p = select.poll(); [p.register(f, 1) for f in files]; p.poll({} * 1000)",
    "epoll": "p = select.epoll(); [p.register(f, 1) for f in files]; p.poll({})",
}


def text_of(address):
    return f"[{address[0]}]:{address[1]}" if ":" in address[0] else f"{address[0]}:{address[1]}"


@pytest.fixture
def target(start):
    return start(*WAITER)


@pytest.fixture
def connect(target):
    """connect() has the target make a connection, its `peer`, and gives our end."""
    ours = []

    def accept_one(host="127.0.0.1"):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, 0), family=family) as server:
            server.settimeout(PATIENCE)
            target.ask(CONNECT.format(server.getsockname()[:2]))
            ours.append(server.accept()[0])
        return ours[-1]

    yield accept_one
    for end in ours:
        end.close()


def wake(target, command, action):
    let_sleep(target, command)
    action()
    target.read()


def names(recording):
    return [span["name"] for span in sorted(recording.spans("net"), key=end_of)]


@pytest.mark.guest
def test_each_kind_of_wait_names_the_socket_that_ended_it(target, connect, record):
    target.ask("files = [os.pipe()[0], os.eventfd(0)]")
    # More than fit in the kernel's first table for a poll.
    for _ in range(11):
        connect()
        target.ask("files.append(peer)")
    ours = connect("::1")
    target.ask("files.append(peer)")
    recording = record("--pid", target.pid)
    for command in ("peer.recv(1)", "os.read(peer.fileno(), 1)"):
        wake(target, command, lambda: ours.send(b"x"))
    for poll in POLLS.values():
        wake(target, poll.format(PATIENCE) + "; peer.recv(1)", lambda: ours.send(b"x"))
    recording.stop()

    peer, local = text_of(ours.getsockname()), text_of(ours.getpeername())
    assert_names(recording, names(recording), [f"{c} {peer}" for c in ("recv", "recv", *POLLS)])
    for span in recording.spans("net"):
        assert (span["args"]["peer"], span["args"]["local"]) == (peer, local)
        assert span["tid"] == target.pid and span["dur"] >= 20e3 and not is_unfinished(span)
    assert {"recvfrom", "read"} < {s["args"]["call"] for s in recording.spans("net")}
    assert recording.source("net")["lost"] == 0


@pytest.mark.parametrize("poll", POLLS)
def test_pipes_timers_and_unix_sockets_are_not_network(target, connect, record, poll):
    ours = connect()
    pipe = target.ask("r, answer = os.pipe(); a, b = socket.socketpair(); files = [r, a, peer]")
    recording = record("--pid", target.pid, "--sources", "net")
    target.ask(POLLS[poll].format(0.02))
    target.ask("threading.Timer(0.02, b.send, [b'x']).start(); a.recv(1)")
    capture = recording.folder / "capture.ebprof"

    def write_once_it_was_saved_as_unfinished():
        wait_until(lambda: "or others" in run("report", capture, check=False).stdout)
        Path(f"/proc/{target.pid}/fd/{pipe}").write_text("x")

    wake(target, POLLS[poll].format(PATIENCE), write_once_it_was_saved_as_unfinished)
    # With nothing else to wait for, a time-out is the peer's doing.
    target.ask("files = [peer]; " + POLLS[poll].format(0.02))
    assert_names(recording, names(recording.stop()), [f"{poll} {text_of(ours.getsockname())}"])


@pytest.mark.guest
def test_a_job_that_hangs_from_before_the_start_to_the_end(target, connect, record):
    peer = text_of(connect().getsockname())
    target.ask("files = [peer, os.eventfd(0)]")
    for poll in POLLS.values():
        target.ask(f"threading.Thread(target=exec, args=[{poll.format(1e5)!r}, globals()]).start()")
    target.ask("threading.Thread(target=os.read, args=[os.pipe()[0], 1]).start()")
    let_sleep(target, "peer.recv(1)")
    calls = list(Path(f"/proc/{target.pid}/task").glob("*/syscall"))
    wait_until(lambda: not any(c.read_text().startswith(("running", "202 ")) for c in calls))
    recording = record("--pid", target.pid, "--duration", "100ms").wait()

    expected = [f"recv {peer}", *(f"{poll} {peer} or others" for poll in POLLS)]
    assert sorted(names(recording)) == sorted(expected)
    for span in recording.spans("net"):
        assert span["dur"] == 100e3 and is_unfinished(span) and span["args"]["began_earlier"]


def test_a_wait_from_before_the_start_that_ends(target, connect, record):
    ours = connect()
    let_sleep(target, "peer.recv(1)")
    recording = record("--pid", target.pid)
    wake(target, None, ours.close)
    (span,) = recording.stop().spans("net")
    assert span["args"]["began_earlier"] and not is_unfinished(span)
    assert span["ts"] == min(state["ts"] for state in recording.spans("sched"))


def test_a_killed_recording_has_the_wait_so_far(target, connect, record):
    peer = text_of(connect().getsockname())
    recording = record("--pid", target.pid, "--sources", "net")
    let_sleep(target, "peer.recv(1)")
    capture = recording.folder / "capture.ebprof"
    wait_until(lambda: f"recv {peer}" in run("report", capture, check=False).stdout)
    recording.kill()
    assert recording.report["truncated"] and recording.count(f"recv {peer}") == 1


def test_a_wait_that_was_just_saved_still_runs_to_the_end(target, connect, record):
    connect()
    let_sleep(target, "peer.recv(1)")
    recording = record("--pid", target.pid, "--sources", "net")
    capture = recording.folder / "capture.ebprof"
    wait_until(lambda: "unfinished" in run("report", capture, check=False).stdout)
    (op,) = recording.stop().report["ops"]
    assert op["total_ns"] == recording.report["duration_ns"]


def test_a_wait_lies_within_a_timed_function_and_leaves_it_its_self_time(target, connect, record):
    ours = connect()
    recording = record("--pid", target.pid, "--func", "recv")
    wake(target, "peer.recv(1)", lambda: ours.send(b"x"))
    (wait,), (call,) = recording.stop().spans("net"), recording.spans("func")
    assert wait["tid"] == call["tid"] and call["ts"] < wait["ts"] < end_of(wait) < end_of(call)
    assert all(op["self_ns"] == op["total_ns"] for op in recording.report["ops"])


def test_a_server_has_few_names_however_many_ports_it_meets(target, record):
    port = target.ask("s = socket.create_server(('127.0.0.1', 0)); answer = s.getsockname()[1]")
    recording = record("--pid", target.pid)
    clients = []
    for _ in range(10):
        let_sleep(target, "peer = s.accept()[0]")
        clients.append(socket.create_connection(("127.0.0.1", int(port))))
        target.read()
        wake(target, "peer.recv(1)", lambda: clients[-1].send(b"x"))

    assert names(recording.stop()) == [f"accept on 127.0.0.1:{port}", "recv 127.0.0.1:*"] * 10
    assert [span["args"]["peer"] for span in sorted(recording.spans("net"), key=end_of)] == [
        text_of(client.getsockname()) for client in clients for _ in range(2)
    ]


def test_a_datagram_names_its_sender(target, record):
    target.ask("s = socket.socket(type=socket.SOCK_DGRAM); s.bind(('127.0.0.1', 0))")
    address = "127.0.0.1", int(target.ask("answer = s.getsockname()[1]"))
    recording = record("--pid", target.pid)
    with socket.socket(type=socket.SOCK_DGRAM) as ours:
        ours.bind(("127.0.0.2", 0))
        wake(target, "s.recvfrom(9)", lambda: ours.sendto(b"x", address))
        (span,) = recording.stop().spans("net", f"recv {text_of(ours.getsockname())}")
    assert span["args"]["protocol"] == "udp"


def test_a_slow_link_and_a_silent_host(hosts, start, record):
    near, far = hosts
    near.limit_rate("50mbit")
    far.drop("tcp dport 5202")
    server, target = start(*far.command(*WAITER)), start(*near.command(*WAITER))
    server.ask("s = socket.create_server(('', 5201))")
    server.tell("peer = s.accept()[0]; all(iter(lambda: peer.recv(1 << 20), b''))")
    target.ask(CONNECT.format((far.address, 5201)))
    target.ask("peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)")
    target.ask("data = bytes(2 << 20); file = os.memfd_create(''); os.write(file, data)")
    recording = record("--pid", target.pid)
    target.ask("peer.send(data)")
    target.ask("os.sendfile(peer.fileno(), file, 0, len(data))")
    let_sleep(target, CONNECT.format((far.address, 5202)))
    recording.stop()

    send, sendfile, connecting = sorted(recording.spans("net"), key=end_of)
    assert (send["name"], sendfile["name"]) == ("send 10.77.0.2:5201", "sendfile 10.77.0.2:5201")
    assert connecting["name"] == "connect 10.77.0.2:5202" and is_unfinished(connecting)
    blocked = recording.spans("sched", "blocked")
    for span in (send, sendfile):
        inside = [b["dur"] for b in blocked if span["ts"] <= b["ts"] < end_of(span)]
        assert span["args"]["sleeps"] == len(inside) > 1
        assert span["args"]["asleep_ns"] / 1e3 == pytest.approx(sum(inside), abs=1)
    assert {b["args"]["blocked_in"] for b in blocked if send["ts"] <= b["ts"] < end_of(send)} == {
        "send"
    }
    ending = [b for b in blocked if sendfile["ts"] <= b["ts"] < end_of(sendfile)]
    # The kernel may skip the probe at a sleep's end, which is when a sendfile is looked at.
    assert {b["args"].get("blocked_in") for b in ending} - {None} == {"send"}


def test_time_in_the_run_queue_is_not_the_peers(target, connect, start, record):
    ours, hog = connect(), start(*WAITER)
    for process in (target, hog):
        os.sched_setaffinity(process.pid, [0])
    recording = record("--pid", target.pid)
    let_sleep(target, "peer.recv(1)")
    os.sched_setscheduler(target.pid, os.SCHED_IDLE, os.sched_param(0))
    hog.tell("print(flush=True); all(iter(lambda: 1, 0))")
    hog.read()
    ours.send(b"x")
    hog.kill()
    os.sched_setscheduler(target.pid, os.SCHED_OTHER, os.sched_param(0))
    target.read()
    (span,) = recording.stop().spans("net")
    assert (span["ts"], span["dur"]) in [
        (state["ts"], state["dur"]) for state in spans(recording.events, "sched", "blocked")
    ]


def test_a_32_bit_call_is_not_taken_for_another(start, record):
    target = start(build("waits_native.c"))
    recording = record("--pid", target.pid)
    let_sleep(target, "write32 1000000")
    recording.stop()
    assert not recording.spans("net") and not recording.spans("io", "stat")
    assert "32-bit" in recording.source("io")["reason"]
