"""`ebprof serve`: what a caller cannot have, and what is left when a process dies."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import containers
import grpc
import pytest
import serving
from certificates import Authority
from containers import Pod
from harness import EBPROF, PATIENCE, build, run, wait_until
from readers import xspace_class
from serving import FOR_EVER, refusal, trace_of, xspace_of

serve, node = serving.serve, containers.node
SCOPES = ["--sources", "scopes"]
NO_CAPABILITY = "0" * 16


@pytest.fixture
def job(start):
    return start(build("scoped.c"))


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, value in (line.split(":", 1) for line in lines)}


def has_ended(pid):
    try:
        return status_of(pid)["State"][0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def is_probed(job):
    return job.ask("enabled") == "1"


def descriptors(pid):
    return [os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir()]


def begin_recording(server, job, **fields):
    call = server.begin_profile(FOR_EVER, **fields)
    server.wait_for("recording ")
    assert is_probed(job)
    return call


def recorded(server, jobs, **keys):
    """Which of the jobs a profile with these keys has."""
    call = server.begin_profile(FOR_EVER, keys=keys, session_id="s")
    server.wait_for("recording ")
    for job in jobs:
        job.ask("work 1")
    server.terminate("s")
    return {event.tid for event in trace_of(call.result()).named("work")}


def test_the_network_process_has_nothing(serve, job):
    server = serve("--pid", job.pid, *SCOPES, env={"SECRET": "hunter2"}, extra_groups=[4])
    network = server.child("network")
    status = status_of(network)
    assert set(status["Uid"].split()) == set(status["Gid"].split()) == {"65534"}
    assert {value for key, value in status.items() if key.startswith("Cap")} == {NO_CAPABILITY}
    assert (status["Groups"], status["NoNewPrivs"], status["Seccomp"]) == ("", "1", "2")
    assert os.readlink(f"/proc/{network}/root").endswith(" (deleted)")
    assert all(name.startswith("socket:") for name in descriptors(network))
    assert b"hunter2" not in Path(f"/proc/{network}/environ").read_bytes()
    assert not is_probed(job) and not server.child("record")

    words = run("serve", "--pid", job.pid, "--listen", server.address, check=False).stderr
    assert "Address already in use; choose another port" in words


def test_it_works_with_only_the_capabilities_to_record(serve, job):
    fewer = ["setpriv", "--bounding-set=-setuid,-setgid,-sys_chroot,-setpcap"]
    server = serve("--pid", job.pid, *SCOPES, prefix=fewer)
    status = status_of(server.child("network"))
    assert (status["CapPrm"], status["Seccomp"]) == (NO_CAPABILITY, "2")
    assert "CAP_SETUID" in server.log and "CAP_SYS_CHROOT" in server.log
    assert recorded(server, [job]) == {job.pid}


def test_a_caller_only_narrows_the_pids(serve, start):
    first, second, other = jobs = [start(build("scoped.c")) for _ in range(3)]
    server = serve("--pid", f"{first.pid},{second.pid}", *SCOPES)
    assert recorded(server, jobs, ebprof_pid=second.pid) == {second.pid}
    for keys in {"ebprof_pid": f"{first.pid},{other.pid}"}, {"ebprof_pod": "train"}:
        assert refusal(server.profile, keys=keys)[0] == "PERMISSION_DENIED"
    assert refusal(next, server.record(pids=[other.pid]))[0] == "PERMISSION_DENIED"
    for keys in {"ebprof_pids": 1}, {"ebprof_pid": "x"}, {"ebprof_pid": -1}, {"ebprof_pid": ""}:
        assert refusal(server.profile, keys=keys)[0] == "INVALID_ARGUMENT"
    for fields in {"pids": range(1, 300)}, {"labels": ["x"]}, {"step": "x" * 400}:
        assert refusal(next, server.record(**fields))[0] == "INVALID_ARGUMENT"
    second.kill()
    assert recorded(server, [first, other]) == {first.pid}
    first.kill()
    assert "have ended" in refusal(server.profile)[1]


def test_a_caller_chooses_among_those_now_in_the_cgroup(cgroup, serve, start):
    server = serve("--cgroup", cgroup, *SCOPES)
    first, second, other = jobs = [start(build("scoped.c")) for _ in range(3)]
    for job in first, second:
        (cgroup / "below/cgroup.procs").write_text(str(job.pid))
    assert recorded(server, jobs) == {first.pid, second.pid}
    assert recorded(server, jobs, ebprof_pid=first.pid) == {first.pid}
    assert refusal(server.profile, keys={"ebprof_pid": other.pid})[0] == "PERMISSION_DENIED"


def test_a_caller_chooses_among_the_pods_that_came_later(node, serve):
    server = serve("--pod", "ml/*", "--sources", "sched", prefix=node.prefix)
    pods = Pod(node, "ml", "a"), Pod(node, "ml", "b"), Pod(node, "secret", "a")
    first, second, other = (node.run("containerd", "main", pod).pid for pod in pods)
    sidecar = node.run("containerd", "sidecar", pods[1]).pid

    def chosen(server, **keys):
        space = xspace_class().FromString(xspace_of(server.profile(20, keys=keys)))
        rows = " ".join(line.name for plane in space.planes for line in plane.lines)
        return set(map(int, re.findall(r"cat (\d+)", rows)))

    assert chosen(server, ebprof_pod="a") == {first}
    assert chosen(server, ebprof_container="main") == {first, second}
    for keys in {"ebprof_pod": "secret/a"}, {"ebprof_pod": pods[2].uid}, {"ebprof_pid": other}:
        assert refusal(server.profile, keys=keys)[0] == "PERMISSION_DENIED"
    server = serve("--pod", "*/*", "--sources", "sched", prefix=node.prefix)
    assert chosen(server, ebprof_pod="ml/b") == {second, sidecar}


def test_a_pid_that_has_passed_to_another_process_is_not_a_target(serve):
    """In a pid namespace, as in a container, where the next pid can be chosen."""
    script = """
        sleep 1000 & first=$!
        exec 3<&0
        "$@" --pid $first & read line <&3
        kill $first; wait $first; sleep 0.02
        echo $((first - 1)) > /proc/sys/kernel/ns_last_pid
        sleep 1000 & echo $first $!
        wait
    """
    inside = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script, "-"]
    server = serve("--sources", "sched", prefix=inside, stdin=-1, stdout=-1)
    assert trace_of(server.profile(50)).events
    server.process.stdin.write(b"\n")
    first, second = server.process.stdout.readline().split()
    assert first == second
    assert "have ended" in refusal(server.profile, keys={"ebprof_pid": int(first)})[1]


def test_a_second_capture_is_refused_and_a_vanished_caller_frees_the_target(serve, job):
    server = serve("--pid", job.pid, *SCOPES)
    program = f"""
import grpc
channel = grpc.insecure_channel({server.address!r}, [("grpc.enable_http_proxy", 0)])
request = {serving.profile_request(FOR_EVER).SerializeToString()!r}
channel.unary_unary({serving.path_of("Profile")!r})(request)
"""
    with subprocess.Popen([sys.executable, "-c", program]) as caller:
        try:
            server.wait_for("recording ")
            status, words = refusal(server.profile)
            excuse = server.profile(tools=["xplane.pb"])
            assert refusal(next, server.record())[0] == "ALREADY_EXISTS" and is_probed(job)
        finally:
            caller.kill()
    assert status == "ALREADY_EXISTS" and "another capture is already running, for 127" in words
    assert [event.name for event in trace_of(excuse).events] == [
        f"ebprof recorded nothing: {words}"
    ]
    server.wait_for("its caller has gone")
    call = begin_recording(server, job)
    call.cancel()
    wait_until(lambda: not is_probed(job) and not server.child("record"))


def test_nothing_grows_with_the_number_of_calls(serve, job):
    server = serve("--pid", job.pid, *SCOPES)
    pids = server.process.pid, server.child("network")

    def use(rounds):
        for _ in range(rounds):
            refusal(server.profile, keys={"ebprof_pid": 1})
        server.profile(1)
        wait_until(lambda: not server.child("record"))
        server.call("Clock")
        kilobytes = sum(int(status_of(pid)["VmData"].split()[0]) for pid in pids)
        return [len(descriptors(pid)) for pid in pids], kilobytes

    began = time.monotonic()
    before, after = use(10), use(90)
    assert after[0] == before[0] and after[1] < before[1] + 256
    assert time.monotonic() - began >= 2, "after 100 captures, it begins one a second"

    began = time.monotonic()
    for _ in range(300):
        refusal(server.profile, keys={"ebprof_pid": "x"})
    assert server.stop() == 0 and "too many lines; left out" in server.log
    assert 100 <= server.log.count("network: refused") <= 100 + time.monotonic() - began


def test_replies_that_nobody_takes_do_not_fill_the_disk(serve, job):
    server = serve("--pid", job.pid, *SCOPES)
    options = [("grpc.enable_http_proxy", 0), ("grpc.http2.bdp_probe", 0)]
    server.channel = grpc.insecure_channel(server.address, options)
    unread = []
    for _ in range(2):
        unread.append(events := server.record())
        assert next(events).prepared
        server.call("Start")
        assert next(events).started_boot_ns
        job.ask("work 50000")
        server.call("Stop")
        assert next(events).ended_boot_ns and next(events).capture_size
    status, words = refusal(server.profile, 1)
    assert status == "RESOURCE_EXHAUSTED" and "still being sent" in words
    assert list(unread[0]) and server.profile(1).tool_data


def test_it_outlives_its_children_and_they_do_not_outlive_it(serve, job):
    server = serve("--pid", job.pid, *SCOPES)
    call = begin_recording(server, job)
    os.kill(server.child("record"), signal.SIGKILL)
    assert "the recorder ended early (Killed)" in refusal(call.result)[1]
    wait_until(lambda: not is_probed(job))

    call = begin_recording(server, job)
    os.kill(server.child("network"), signal.SIGKILL)
    assert refusal(call.result)[0] == "UNAVAILABLE"
    wait_until(lambda: not is_probed(job))

    server.connect()
    call = begin_recording(server, job)
    children = serving.children_of(server.process.pid)
    server.process.kill()
    assert len(children) == 2 and refusal(call.result)[0] == "UNAVAILABLE"
    wait_until(lambda: all(map(has_ended, children)) and not is_probed(job))


def test_sigterm_sends_what_was_recorded(serve, job):
    server = serve("--pid", job.pid, *SCOPES)
    call = begin_recording(server, job)
    job.ask("work 9")
    children = serving.children_of(server.process.pid)
    assert server.stop() == 0
    assert len(trace_of(call.result()).named("work")) == 9
    assert all(map(has_ended, children)) and not is_probed(job)


def test_another_host_is_served_only_if_that_was_asked_for(hosts, serve, job, tmp_path):
    near, far = hosts

    def reaches(*arguments):
        server = serve("--pid", job.pid, *SCOPES, *arguments, prefix=near.command())
        remote = [EBPROF, "remote", f"{near.address}:{server.port}", "-d", "10ms", "--insecure"]
        command = far.command(*remote, "-o", tmp_path / str(server.process.pid))
        return subprocess.run(command, timeout=PATIENCE).returncode == 0, server

    assert not reaches("--listen", "0")[0]
    served, server = reaches("--listen", ":0", "--insecure")
    assert served and "anyone who reaches this port" in server.log

    # As kube-proxy sets a node up.
    near.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/conf/all/route_localnet")
    chain = "chain in { type nat hook prerouting priority -100; tcp dport 6009 dnat to 127.0.0.1; }"
    near.run("nft", "-f", "-", input=f"table ip forwarded {{\n{chain}\n}}")
    served, server = reaches("--listen", "6009")
    assert not served
    server.wait_for(f"refused {far.address}:")


def test_with_tls_only_a_caller_with_a_certificate_is_served(serve, job, tmp_path):
    ours, theirs = Authority(tmp_path), Authority(tmp_path, "other")
    server = serve("--pid", job.pid, *SCOPES, *ours.issue("server", "127.0.0.1").flags)

    def connect(identity):
        pair = [identity.key.read_bytes(), identity.cert.read_bytes()] if identity else []
        credentials = grpc.ssl_channel_credentials(ours.path.read_bytes(), *pair)
        options = [("grpc.enable_http_proxy", 0)]
        server.channel = grpc.secure_channel(server.address, credentials, options)

    assert refusal(server.profile)[0] == "UNAVAILABLE"
    for identity in None, theirs.issue("caller"):
        connect(identity)
        assert refusal(server.profile)[0] == "UNAVAILABLE"
    server.wait_for("refused 127.0.0.1:")
    connect(ours.issue("caller"))
    assert recorded(server, [job]) == {job.pid}
    assert "capture 1 " in server.log and "capture 2" not in server.log
