"""`ebprof remote`, against real servers and against stand-ins that misbehave."""

import contextlib
import os
import signal
import socket
import subprocess
import threading
import time

import made_up_xspace
import pytest
from certificates import Authority
from cluster import cluster
from harness import EBPROF, PATIENCE, ROOT, build, read_line, report, run, wait_until
from readers import parse_xspace
from serving import serve  # noqa: F401
from skipped_time import SkippedTime
from stand_in_servers import CAPTURE, Profiler, Recorder, abort, field, fixed, hang, now

QUICK = "-d", "50ms", "--format", "none"
LIGHT = "--sources", "scopes"


@pytest.fixture
def stand_in():
    with contextlib.ExitStack() as stack:
        yield lambda kind=Recorder, **settings: stack.enter_context(
            contextlib.closing(kind(**settings))
        )


@pytest.fixture
def begin(tmp_path):
    """begin(*arguments) gives a `remote` that has said that it records."""
    processes = []

    def begin_remote(*arguments, prefix=()):
        command = [*prefix, EBPROF, "remote", "-o", tmp_path / "out", *map(str, arguments)]
        pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)
        processes.append(process := subprocess.Popen(command, **pipes))
        process.said = line = ""
        while not line.startswith("recording"):
            line = read_line(process.stderr)
            assert line, process.said
            process.said += line
        return process

    yield begin_remote
    for process in processes:
        process.kill()
        process.communicate()


def finish(process, status=0):
    stdout, stderr = process.communicate(timeout=PATIENCE)
    process.said += stderr.decode()
    assert process.returncode == status, process.said
    return stdout.decode()


def remote(tmp_path, *arguments, **options):
    return run("remote", *arguments, "-o", tmp_path / "out", **options)


def missing(folder):
    return {each["name"]: each["reason"] for each in report(folder)["merged_missing"]}


@contextlib.contextmanager
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_hosts_start_together_on_their_own_clocks(stand_in, tmp_path):
    servers = [stand_in(name="twin", clock_shift=days * 86400 * 10**9) for days in (0, 3, 400)]
    choices = "--pid", "7", "--label", "a=b", "--step", "train"
    result = remote(tmp_path, ",".join(each.address for each in servers), *QUICK, *choices)
    assert "recording on 3 of 3 hosts for 50.0 ms\n" in result.stderr
    moments = [start - each.clock_shift for each in servers for start in each.starts.values()]
    assert len(moments) == 3 and max(moments) - min(moments) < 10**9 and max(moments) < now()
    assert [servers[2].request[n] for n in (2, 3, 6, 7)] == [50_000_000, b"\x07", b"a=b", b"train"]
    for name in "twin", "twin-2", "twin-3":
        assert (tmp_path / "out/hosts" / name / "capture.ebprof").read_bytes() == CAPTURE


def test_start_at(stand_in, tmp_path):
    server, moment = stand_in(), time.time() + 1
    result = remote(tmp_path, server.address, *QUICK, "--start-at", f"@{moment}")
    (start,) = server.starts.values()
    off_by = time.time() + (start - now()) / 1e9 - moment
    assert off_by > -0.1 and (off_by < 0.1 or "after --start-at" in result.stderr)


def after(count, *more):
    return dict(fault=lambda events: [*events[:count], *more])


class Backwards(Recorder):
    def Clock(self, request, context):
        return fixed(1, 2000) + fixed(2, 1000)


class Jumping(Recorder):
    def Clock(self, request, context):
        self.clock_shift = 10**12 * len(self.starts)
        return super().Clock(request, context)


def test_no_host_loses_the_others(stand_in, tmp_path):
    merged = (ROOT / "tests/data/format-1-merged.ebprof").read_bytes()
    cases = [
        (after(0, abort("busy \x1b[2J now")), "busy \x1b[2J now"),
        (after(0, hang), "not ready in time"),
        (after(0, field(5, "early")), "out of order"),
        (after(0, b"\x2a\x7f"), "malformed"),
        (after(2, hang), "no further in ending"),
        (after(3), "without a capture"),
        (after(4, field(5, CAPTURE + b"more")), "more than"),
        (after(4, field(5, bytes(3 << 20))), "a message of 3.0"),
        (dict(capture=b'{"traceEvents": []}'), "not one host's capture"),
        (dict(capture=merged), "not one host's capture"),
        (dict(capture=CAPTURE[:8] + b"\xff" * 99, name="broken"), "broken/capture.ebprof"),
        (dict(kind=Backwards), "cannot be true"),
        (dict(kind=Profiler), "--job-server"),
        (dict(kind=Jumping, name="jumping"), "readings disagree"),
        (dict(name="cut") | after(5, abort("out of memory")), "out of memory"),
        (dict(name="stuck") | after(5, hang), "no further in sending"),
    ]
    expected = {stand_in(**settings).address: words for settings, words in cases}
    good = stand_in(name="../../up\x1b", fault=lambda events: [field(6, "odd\x07"), *events])
    with closed_port() as dead:
        expected[dead] = "refused"
        limits = "--wait", "1500ms", "--timeout", "2s"
        result = remote(tmp_path, *expected, good.address, *QUICK, *limits, check=False)
    assert result.returncode == 1 and "17 of 18 servers failed" in result.stderr
    assert not {"\x1b", "\x07"} & set(result.stderr + result.stdout)
    assert f"{good.address}: odd" in result.stderr
    reasons = missing(tmp_path / "out")
    assert reasons.keys() == expected.keys()
    for address, words in expected.items():
        assert words in reasons[address] and f"{address} failed: " in result.stderr
    assert f"MISSING: {next(iter(expected))}: busy" in result.stdout
    hosts = tmp_path / "out/hosts"
    kept = [each["name"] for each in report(tmp_path / "out")["merged"]]
    assert kept == [f"{hosts}/{n}/capture.ebprof" for n in ("jumping", "cut", "stuck", "_._.._up_")]
    assert report(hosts / "cut")["truncated"] and report(tmp_path / "out")["truncated"]


def test_nothing_is_left_if_no_host_answers(tmp_path):
    with closed_port() as dead:
        result = remote(tmp_path, dead, *QUICK, check=False)
    assert result.returncode == 1 and not (tmp_path / "out").exists()
    assert result.stderr.splitlines()[-1].startswith(f"ebprof: no capture came; {dead}: cannot")


def test_a_name_that_cannot_be_found(tmp_path):
    script = 'mount --bind /dev/null /etc/resolv.conf && exec "$@"'
    command = "unshare", "--net", "--mount", "sh", "-c", script, "sh", EBPROF, "remote"
    result = subprocess.run(
        [*command, "node.invalid"], cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE
    )
    assert result.returncode == 1 and "node.invalid:6009: cannot find its name" in result.stderr
    assert not list(tmp_path.iterdir())


def test_max_size_keeps_the_start(stand_in, tmp_path):
    size = len(CAPTURE) - 100
    result = remote(tmp_path, stand_in().address, *QUICK, "--max-size", size, check=False)
    assert result.returncode == 1 and "raise --max-size" in result.stderr
    assert (tmp_path / "out/hosts/stand-in/capture.ebprof").read_bytes() == CAPTURE[:size]


def test_a_signal_stops_and_a_second_gives_up_waiting(stand_in, begin, tmp_path):
    good, stuck = stand_in(name="good"), stand_in(**after(3, hang))
    process = begin(good.address, stuck.address, "--format", "none")
    process.terminate()
    kept = tmp_path / "out/hosts/good/capture.ebprof"
    wait_until(lambda: kept.exists() and kept.read_bytes() == CAPTURE)
    time.sleep(0.6)
    process.send_signal(signal.SIGINT)
    finish(process, 1)
    assert "interrupted" in missing(tmp_path / "out")[stuck.address]


def held_back(event):
    """A host that sends its capture only once the event is set."""
    pause = lambda context: event.wait(PATIENCE) and b""  # noqa: E731
    return dict(fault=lambda events: [*events[:4], pause, *events[4:]])


def test_a_host_that_fills_the_disk_makes_way_for_the_others(stand_in, begin, tmp_path):
    is_full = threading.Event()
    big = stand_in(name="big", capture=CAPTURE + bytes(1 << 20))
    big.fault = lambda events: [*events[:4], field(5, CAPTURE), *[field(5, bytes(4096))] * 256]
    small = stand_in(name="small", **held_back(is_full))
    script = 'mount -t tmpfs -o size=256k none "$0/disk" && cd "$0" && "$@"; cp -r disk/out .'
    (tmp_path / "disk").mkdir()
    prefix = "unshare", "--mount", "sh", "-c", script, tmp_path
    process = begin(big.address, small.address, *QUICK, "-o", "disk/out", prefix=prefix)
    assert f"{big.address} failed: cannot write" in read_line(process.stderr)
    is_full.set()
    finish(process)
    assert (tmp_path / "out/hosts/small/capture.ebprof").read_bytes() == CAPTURE
    assert (tmp_path / "out/hosts/big/capture.ebprof").read_bytes().startswith(CAPTURE)


def test_a_signal_during_the_merge_leaves_no_half_of_one(stand_in, begin, tmp_path):
    may_send = threading.Event()
    servers = stand_in(name="first"), stand_in(name="last", **held_back(may_send))
    process = begin(*(server.address for server in servers), *QUICK)
    first = tmp_path / "out/hosts/first/capture.ebprof"
    wait_until(first.exists)
    first.unlink()
    os.mkfifo(first)  # at which the merge waits
    may_send.set()
    with open(first, "wb"):
        process.terminate()
        finish(process, -signal.SIGTERM)
    assert "ebprof merge DIR/hosts/*" in process.said
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["hosts"]
    assert (tmp_path / "out/hosts/last/capture.ebprof").read_bytes() == CAPTURE


def test_hundreds_of_hosts(stand_in, tmp_path):
    server = stand_in(ports=200, capture=(ROOT / "tests/data/format-1-nvtx.ebprof").read_bytes())
    (tmp_path / "hosts").write_text("\n".join(server.addresses))
    result = remote(tmp_path, "--hosts", tmp_path / "hosts", *QUICK, "--wait", PATIENCE)
    assert "recording on 200 of 200 hosts" in result.stderr
    assert len(list(tmp_path.glob("out/hosts/*/capture.ebprof"))) == 200


def test_addresses_as_people_write_them(stand_in, tmp_path):
    port = stand_in().address.split(":")[1]
    others = [stand_in().address for _ in range(3)]
    text = f"\ufeff# hosts\r\n{others[0]} slots=4\r\n\r\n {others[1]}, {others[0]} # again\r\n"
    words = f"grpc://localhost:{port}/", f":{port}", f"[::ffff:127.0.0.1]:{others[2].split(':')[1]}"
    result = remote(tmp_path, *words, "--hosts", "-", *QUICK, input=text)
    assert "recording on 4 of 4 hosts" in result.stderr


@pytest.mark.parametrize(
    "words, complaint",
    [
        ([], "needs servers"),
        (["localhost:99999"], "not an address"),
        (["[::1"], "not an address"),
        (["node[1-4]"], "range of hosts"),
        ([":1", "--tls-cert", "x"], "add --tls-key"),
        ([":1", "--label", "x"], "KEY=VALUE"),
        ([":1", "--job-server", ":2=:3"], "one of the servers"),
    ],
)
def test_bad_usage(words, complaint, tmp_path):
    result = remote(tmp_path, *words, check=False)
    assert result.returncode == 2 and complaint in result.stderr


def test_tls_checks_the_server(stand_in, tmp_path):
    ours, theirs = Authority(tmp_path), Authority(tmp_path, "stranger")
    named = stand_in(identity=ours.issue("named", "localhost")).address
    good = stand_in(identity=ours.issue("good", "127.0.0.1")).address
    expected = {
        named: "for another name",
        good.replace("127.0.0.1", "localhost"): "for another name",
        stand_in(identity=theirs.issue("other", "127.0.0.1")).address: "not trusted",
        stand_in().address: "TLS",
    }
    working = good, named.replace("127.0.0.1", "localhost")
    result = remote(tmp_path, *working, *expected, *QUICK, *ours.issue("me").flags, check=False)
    assert "recording on 2 of 6 hosts" in result.stderr
    reasons = missing(tmp_path / "out")
    assert all(words in reasons[address] for address, words in expected.items()), reasons


def test_a_jobs_tpu_planes_join_its_hosts_capture(stand_in, serve, start, tmp_path):  # noqa: F811
    target = start(build("scoped.c"))
    server = serve("--pid", target.pid, *LIGHT)
    job = stand_in(
        Profiler, reply=lambda at: field(8, made_up_xspace.tpu_job("pod", at).SerializeToString())
    )
    empty = stand_in(Profiler, reply=lambda at: field(7, 1))
    jobs = "--job-server", job.address, "--job-server", empty.address
    result = remote(tmp_path, server.address, "-d", "50ms", *jobs, check=False)
    assert result.returncode == 1
    assert missing(tmp_path / "out") == {empty.address: "its reply holds no profile"}
    assert job.request[9] == 1 and job.request[5] == b"/dev/null"
    assert job.terminated == job.request[6]
    capture, profile = report(tmp_path / "out")["merged"]
    assert (profile["format"], profile["aligned_to"]) == ("xspace", capture["number"])
    (path,) = tmp_path.glob("out/plugins/profile/*/*.xplane.pb")
    assert path.name == f"{capture['host']}.xplane.pb"
    assert {"/device:TPU:0", "/device:TPU:1"} <= {plane.name for plane in parse_xspace(path).planes}


def test_a_cluster_over_tls(serve, start, begin, tmp_path):  # noqa: F811
    shifts, authority = (0, 7.5, -3.25), Authority(tmp_path)
    with cluster(tmp_path, 100, *shifts) as (desk, *nodes):
        for node in nodes:
            flags = authority.issue(node.hostname, node.address).flags
            target = start(build("scoped.c"))
            listen = "--listen", node.address
            serve("--pid", target.pid, *LIGHT, *listen, *flags, prefix=node.command())
        plain = desk.command(EBPROF, "remote", nodes[0].address, "-o", tmp_path / "plain")
        refused = subprocess.run(plain, capture_output=True, text=True, timeout=PATIENCE)
        assert refused.returncode == 1 and "--insecure" in refused.stderr

        addresses = [node.address for node in nodes]
        process = begin(*addresses, *authority.issue("desk").flags, prefix=desk.command())
        process.send_signal(signal.SIGINT)
        finish(process)
    reference, *others = report(tmp_path / "out")["merged"]
    assert [each["host"] for each in (reference, *others)] == ["node1", "node2", "node3"]
    for node, part in zip(nodes[1:], others, strict=True):
        assert part["aligned_by"] == "round_trips"
        assert abs(part["correction_ns"] + node.clock_shift_ns) <= part["uncertainty_ns"] < 10**8


def test_hosts_that_vanish_or_never_answer(serve, start, begin, tmp_path):  # noqa: F811
    clock = SkippedTime(tmp_path)
    with cluster(tmp_path, 0, 0, 0) as (desk, good, vanishing):
        target = "--pid", start(build("scoped.c")).pid, *LIGHT, "--insecure"
        serve(*target, "--listen", good.address, prefix=good.command())
        orphan = serve(
            *target, "--listen", vanishing.address, prefix=vanishing.command(*clock.prefix)
        )
        at_desk, patiently = desk.command(*clock.prefix), ("--insecure", "--wait", PATIENCE)
        process = begin(good.address, vanishing.address, *patiently, prefix=at_desk)
        vanishing.drop("ip protocol tcp")
        desk.drop(f"ip saddr {vanishing.address}")
        process.send_signal(signal.SIGINT)
        wait_until((tmp_path / "out/hosts" / good.hostname / "capture.ebprof").exists)
        clock.skip_until(lambda: process.poll() is not None and not orphan.child("record"))
        finish(process, 1)

        again = [*at_desk, EBPROF, "remote", vanishing.address, *patiently, "-o", tmp_path / "2"]
        with subprocess.Popen(list(map(str, again)), stderr=subprocess.PIPE) as process:
            clock.skip_until(lambda: process.poll() is not None)
            assert b"no answer came in 10 s" in process.stderr.read()
    assert "silent for 20 s" in missing(tmp_path / "out")[f"{vanishing.address}:6009"]
    assert [part["host"] for part in report(tmp_path / "out")["merged"]] == [good.hostname]
