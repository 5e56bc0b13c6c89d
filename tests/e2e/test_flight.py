"""The flight recorder: what it saves, when, and what it keeps."""

import contextlib
import json
import os
import re
import signal
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from containers import Node, Pod
from flights import Flight, Save
from harness import BUILD, EBPROF, PATIENCE, ROOT, Target, build, read_line, report, run, wait_until
from mpi import ALONE, MPIRUN, NO_DISPLAYS, build_mpi
from network import two_hosts

LAYER = "Layer<std::vector<int>>::forward pass"
TCP_MARKS = (6, 4)
FEW = ("--sources", "scopes")


@contextlib.contextmanager
def flying(folder, *options):
    job = Target(build("flight_job.c"))
    try:
        flight = Flight(folder, "--pid", job.pid, *options)
        try:
            yield job, flight
        finally:
            flight.kill()
    finally:
        job.kill()


def long_life(folder):
    """A slow step, a hang, a save long after that began, and a crash."""
    triggers = ("--trigger", " train > 1 s", "--trigger", "never>1ms")
    probes = ("--func", "compute", "--scope", "zone_begin,zone_end,name=arg0", "--label", "run=7")
    with flying(folder, "--flight-recorder", "2s", *probes, *triggers) as (job, flight):
        seen = SimpleNamespace(flight=flight, pid=job.pid, slow_step=int(job.ask("slow 1100")))
        seen.slow = flight.next_save()
        job.ask("hang 1")
        seen.hang = flight.next_save()
        seen.later = flight.ask()
        job.tell("die -11")
        seen.crash = flight.next_save()
        flight.wait()
    return seen


def storm(folder):
    """Every step is too slow, until one is far slower."""
    options = ("--flight-recorder", "3s", "--max-saves", 3, "--trigger", "Layer<*>::forw*>200ms")
    with flying(folder, *options, *FEW) as (job, flight):
        job.ask("every 400")
        seen = SimpleNamespace(flight=flight, first=flight.next_save(), asked=flight.ask())
        seen.before_worse = [save.folder.name for save in flight.begun()]
        job.ask("slow 2500")
        seen.worse = flight.next_save()
        seen.worse_why = seen.worse.why
        flight.process.terminate()
        flight.wait()
    return seen


def crowded(folder):
    """More events than the space holds, with churn, and a worker that crashes."""
    options = ("--flight-recorder", "1h", "--max-size", "1M", "--format", "none")
    with flying(folder, *options, "--sources", "scopes,net", "--func", "zone_end") as (job, flight):
        job.ask("churn")
        job.ask("busy 100")
        # So that the step that hangs began while it was recorded.
        job.ask("slow 1")
        job.ask("hang 1")
        wait_until(lambda: "holds only" in flight.stderr)
        seen = SimpleNamespace(flight=flight, pid=job.pid)
        job.ask(f"worker {signal.SIGKILL:d}")
        seen.worker = int(job.ask(f"worker {signal.SIGABRT:d}"))
        seen.save = flight.next_save()
        flight.stop()
    return seen


def two_targets(folder):
    """One of them ends, and then a function of the other hangs."""
    other = Target(build("flight_job.c"))
    options = ("--pid", other.pid, "--flight-recorder", "2s", "--sources", "funcs")
    try:
        with flying(folder, *options, "--func", "compute", "--trigger", "comp*>1s") as (
            job,
            flight,
        ):
            other.tell("die 3")
            seen = SimpleNamespace(other=other.pid, exit=flight.next_save())
            job.ask("hang 1")
            seen.hang = flight.next_save()
            flight.stop()
    finally:
        other.kill()
    return seen


ECHO = """
import socket, sys, time
if sys.argv[1] == "serve":
    listener = socket.create_server(("", 7000))
    print("ready", flush=True)
    peer, _ = listener.accept()
else:
    peer = socket.create_connection((sys.argv[1], 7000))
    print("ready", flush=True)
    peer.send(b"x")
while peer.send(peer.recv(1)):
    time.sleep(0.02)
"""


def in_a_cluster(folder):
    """A rank with a plugin and a peer, whose collective has hung for longer than the window."""
    with two_hosts() as (here, there), contextlib.ExitStack() as stack:

        def start(*command, **options):
            stack.callback((target := Target(*command, **options)).kill)
            return target

        start(*there.command(sys.executable, "-IS", "-c", ECHO, "serve"))
        client = start(*here.command(sys.executable, "-IS", "-c", ECHO, there.address))
        rank = start(
            build_mpi("mpi_calls.c", "mpich"), env=ALONE | {"RANK": "3", "WORLD_SIZE": "4"}
        )
        options = ("--sources", "mpi,net", "--plugin", BUILD / "examples/plugins/pressure.so")
        targets = ("--pid", f"{rank.pid},{client.pid}")
        flight = Flight(folder, *targets, *options, "--flight-recorder", 2, "--trigger", "MPI_*>3s")
        stack.callback(flight.kill)
        rank.ask("hang")
        flight.next_save()
        flight.ask()
        return flight.stop()


def under_mpirun(folder):
    """Rank 0 is nearly always in a collective, and then rank 1 stops coming to them."""
    options = ("--flight-recorder", "2s", "--trigger", "train>2s", "--format", "none")
    ebprof = (EBPROF, "-o", folder, "--sources", "sched,scopes,mpi", *options)
    command = (*MPIRUN, "-n", "2", *ebprof, "--", build_mpi("mpi_ranks.c"), "stall", "99")
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "bufsize": 0}
    mpirun, saves = subprocess.Popen(command, env=os.environ | NO_DISPLAYS, **pipes), []
    try:
        while len(saves) < 2:
            assert (line := read_line(mpirun.stderr))
            saves += re.findall(r"saved to (.*)", line)
    finally:
        mpirun.terminate()
        mpirun.communicate(timeout=PATIENCE)
    return folder, saves


def pids_in(save):
    return {process["pid"] for process in save.report["processes"]}


def in_a_pod(folder):
    """A process leaves it, a container ends beside another, that one ends, and a third comes."""
    with contextlib.ExitStack() as stack:
        stack.callback((node := Node(folder.parent)).close)
        pod = Pod(node, "ml", "flying")
        node.run("containerd", None, pod)
        sidecar, leaver = (node.run("containerd", name, pod) for name in ("sidecar", "leaver"))
        node.targets.append(outer := Target("unshare", "-pf", "sh", "-c", "echo ready; read _"))
        init = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
        (root,) = node.roots
        next(root.glob(f"**/*{sidecar.id}*/cgroup.procs")).write_text(str(init))
        options = ("--pod", "ml/flying", "--flight-recorder", "1s", "--format", "none")
        flight = Flight(folder, *options, "--sources", "sched", within=node.prefix)
        stack.callback(flight.kill)
        (root / "cgroup.procs").write_text(str(leaver.pid))
        for target in outer, sidecar:
            target.finish()
            flight.next_save()
        restarted = node.run("containerd", "sidecar", pod)
        wait_until(lambda: restarted.pid in pids_in(flight.ask()))
        flight.stop()
    return SimpleNamespace(flight=flight, ended=[init, sidecar.pid], restarted=restarted.pid)


def tidied(folder):
    """The user moves an old file into one save, and takes another save away."""
    with flying(folder, "--flight-recorder", "1s", "--max-saves", 2, *FEW) as (_, flight):
        first = flight.ask()
        flight.ask().folder.rename(folder / "kept")
        for name in "notes.txt", "trace.pftrace":
            (first.folder / name).write_text("mine")
            os.utime(first.folder / name, (1, 1))
        flight.ask()
        seen = SimpleNamespace(first=first, was_spared=(first.folder / "trace.json").exists())
        flight.stop()
    return seen


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """They mostly wait for the next second, so they run side by side."""
    build("flight_job.c")
    tales = long_life, storm, crowded, two_targets, in_a_cluster, under_mpirun, in_a_pod, tidied
    with ThreadPoolExecutor(len(tales)) as pool:
        begun = {
            tell: pool.submit(tell, tmp_path_factory.mktemp("flight") / "out") for tell in tales
        }
        yield lambda tell: begun[tell].result()


@pytest.fixture
def fly(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *options, folder=tmp_path / "out": stack.enter_context(
            flying(folder, *options)
        )


@pytest.mark.parametrize(
    "options, message",
    [
        (("--trigger", "train"), "in quotes"),
        (("--trigger", "f<int>"), "no time after its last '>'"),
        (("--trigger", "train>soon"), "no time after its last '>'"),
        (("--trigger", " >1s"), "names no span"),
        (("--flight-recorder", "10ms"), "1s or more"),
        (("--flight-recorder", "10s", "--max-size", "64K"), "at least 1M"),
        (("--flight-recorder", "10s", "-o", "-"), "cannot stream"),
        (("--max-saves", "3"), "add --flight-recorder"),
    ],
)
def test_bad_options_are_refused(story, tmp_path, options, message):
    result = run("--pid", os.getpid(), *options, check=False, cwd=tmp_path)
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr


@pytest.mark.guest
@pytest.mark.parametrize(
    "how, status, number", [("die 3", 3, None), (f"die -{signal.SIGKILL:d}", None, signal.SIGKILL)]
)
def test_a_death_is_saved_with_its_open_scopes(fly, how, status, number):
    job, flight = fly("--trigger", "train>1h", *FEW)
    job.tell(how)
    save = flight.next_save()
    flight.wait()
    why = save.why
    assert (why["reason"], why["pid"], why["window_ns"]) == ("exit", job.pid, 10e9)
    assert (why["exit_status"], why["signal"], why["oom_killed"]) == (status, number, False)
    assert save.spans("last words")[0]["args"]["unfinished"]


@pytest.mark.guest
def test_the_oom_killer_is_named(memory_cgroup, fly):
    job, flight = fly("--flight-recorder", "5s", *FEW)
    limits = {"max": "16M", "swap.max": "0", "limit_in_bytes": "16M", "swappiness": "0"}
    for name, value in limits.items():
        if (path := memory_cgroup / f"memory.{name}").exists():
            path.write_text(value)
    (memory_cgroup / "cgroup.procs").write_text(str(job.pid))
    job.tell("swell")
    why = flight.next_save().why
    assert why["oom_killed"] and why["description"] == f"pid {job.pid} was killed by the OOM killer"


def test_sigusr1_never_ends_ebprof_and_reaches_a_command_unblocked(tmp_path):
    options = ("--flight-recorder", "5s", "--format", "none", *FEW, "-o", tmp_path / "out")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    ebprof = subprocess.Popen([EBPROF, *options, "--", build("flight_job.c")], bufsize=0, **pipes)
    try:
        assert read_line(ebprof.stderr).startswith("keeping the last 5.00 s in at most 256 MiB")
        ebprof.stdin.write(b"blocked\n")
        ebprof.stdin.close()
        deadline = time.monotonic() + PATIENCE
        while ebprof.poll() is None and time.monotonic() < deadline:
            ebprof.send_signal(signal.SIGUSR1)
            time.sleep(0.001)
        assert ebprof.returncode == 0, ebprof.stderr.read()
        assert ebprof.stdout.read().startswith(b"ready\n0\n")
    finally:
        ebprof.kill()
    why = Save(next((tmp_path / "out").glob("*-exit"))).why
    assert why["exit_status"] == 0


def test_signals_that_follow_a_death_do_not_cost_its_save(fly):
    job, flight = fly("--flight-recorder", "5s", *FEW)
    job.tell("die 3")
    job.process.wait(PATIENCE)
    while flight.process.poll() is None:
        flight.process.terminate()
        time.sleep(0.001)
    (folder,) = flight.folder.iterdir()
    assert Save(folder).why["exit_status"] == 3


def test_a_cgroup_that_empties_is_saved_with_its_last_exit(cgroup, start, tmp_path):
    job = start(build("flight_job.c"))
    (cgroup / "cgroup.procs").write_text(str(job.pid))
    flight = Flight(tmp_path / "out", "--cgroup", cgroup, "--flight-recorder", "5s", *FEW)
    try:
        job.tell("die 7")
        why = flight.next_save().why
        flight.wait()
    finally:
        flight.kill()
    assert why["description"] == f"pid {job.pid} exited with status 7"


def test_the_duration_ends_with_a_save(fly):
    _, flight = fly("--flight-recorder", "5s", "-d", "100ms", *FEW)
    save = flight.next_save()
    flight.wait()
    assert (save.why["reason"], save.why["description"]) == ("stop", "--duration was over")
    assert save.report["duration_ns"] == 100e6 and not save.why["shortened"]


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8M", "tmpfs", disk], check=True)
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def leave_free(disk, size):
    """Beside the eighth that ebprof leaves alone."""
    (disk / "filler").unlink(missing_ok=True)
    status = os.statvfs(disk)
    (disk / "filler").write_bytes(bytes(status.f_bavail * status.f_frsize - (1 << 20) - size))


def test_a_nearly_full_disk_costs_formats_and_then_old_saves(small_disk, fly):
    job, flight = fly("--flight-recorder", "1s", *FEW, folder=small_disk / "out")
    job.ask("busy 5")
    leave_free(small_disk, 300 << 10)
    first = flight.ask()
    assert [path.name for path in first.folder.iterdir()] == ["capture.ebprof"]
    assert "too full for the formats" in flight.stderr

    # Removing it would not be enough.
    leave_free(small_disk, -(900 << 10))
    flight.process.send_signal(signal.SIGINT)
    flight.wait(1)
    assert "because the disk is nearly full; free some space" in flight.stderr
    assert first.report["events"]


def test_a_slow_step_is_saved_whole_with_what_followed(story):
    seen = story(long_life)
    save, why = seen.slow, seen.slow.why
    slow = max(save.spans("train"), key=lambda span: span["dur"])
    assert slow["args"] == {"step_num": seen.slow_step} and slow["dur"] >= 1.1e6
    assert (why["reason"], why["trigger"], why["span"]) == ("trigger", " train > 1 s", "train")
    assert (why["span_pid"], why["span_tid"], why["span_open"]) == (seen.pid, slow["tid"], False)
    assert why["span_ns"] == pytest.approx(slow["dur"] * 1e3, rel=1e-3)
    assert save.report["duration_ns"] - why["at_ns"] >= 0.5e9
    (mark,) = (event for event in save.events if event.get("cat") == "flight_recorder")
    assert (mark["name"], mark["args"]["description"]) == ("saved: trigger", why["description"])
    assert mark["ts"] == pytest.approx(slow["ts"] + slow["dur"], abs=1000)
    cause, explanation = seen.flight.summary.splitlines()[:2]
    assert cause.startswith("Saved because 'train' took ")
    assert explanation.startswith(f"Step {seen.slow_step} took ")
    assert list(save.folder.glob("plugins/profile/*/*.xplane.pb"))


def test_a_hang_is_saved_once_from_its_start(story):
    seen = story(long_life)
    assert seen.hang.why["span_open"] and seen.hang.why["span_ns"] >= 2e9
    for name in ("train", LAYER, "zone", "compute"):
        hung = max(seen.hang.spans(name), key=lambda span: span["ts"])
        assert hung["args"]["unfinished"] and "began_earlier" not in hung["args"]
    reasons = [save.why["reason"] for save in seen.flight.begun()]
    assert reasons == ["trigger", "trigger", "signal", "exit"]
    remark = "Max leaves out the unfinished steps"
    assert remark in run("report", seen.hang.folder).stdout
    assert remark not in run("report", seen.slow.folder).stdout


@pytest.mark.parametrize("which", ["later", "crash"])
def test_what_began_before_the_window_is_in_it_with_all_names(story, which):
    seen = story(long_life)
    save = getattr(seen, which)
    hung = max(seen.hang.spans("train"), key=lambda span: span["ts"])
    (step,), (layer,), (call,) = (save.spans(name) for name in ("train", LAYER, "compute"))
    assert step["args"]["step_num"] == hung["args"]["step_num"]
    assert step["args"]["earlier_ns"] >= layer["args"]["earlier_ns"] > 0
    assert step["ts"] == layer["ts"] == call["ts"] == 0 and step["dur"] >= 1.4e6
    ops = {op["name"]: op for op in save.report["ops"]}
    assert ops["train"]["self_ns"] == ops[LAYER]["self_ns"] == 0 and ops["zone"]["count"] == 1
    assert save.report["steps"]["mean_ns"] is None
    assert "trainer" in [thread["name"] for thread in save.report["threads"]]
    assert save.report["labels"] == {"run": "7"} and "tiny" in json.dumps(save.report)
    assert not save.report["lost"] and not save.report["truncated"]


def test_a_crash_is_explained_and_every_save_is_listed(story):
    seen = story(long_life)
    assert (seen.crash.why["signal"], seen.crash.why["pid"]) == (signal.SIGSEGV, seen.pid)
    listed = json.loads(run("ls", seen.flight.folder, "--json").stdout)["captures"]
    assert {Path(each["path"]) for each in listed} == {s.folder for s in seen.flight.begun()}
    assert all(each["state"] == "ok" and each["verdict"] for each in listed)
    assert re.findall(r"--trigger '(.*)': no span of that name", seen.flight.stderr) == [
        "never>1ms"
    ]


def test_one_incident_has_one_save_until_it_gets_far_worse(story):
    seen = story(storm)
    assert [name.split("-")[2] for name in seen.before_worse] == ["trigger", "signal"]
    assert seen.first.why["span"] == LAYER and seen.worse_why["span_ns"] >= 2.5e9
    assert "more passed the limit" in seen.flight.stderr


def test_the_first_trigger_and_rarer_reasons_are_kept(story):
    seen = story(storm)
    last = seen.flight.begun()[-1]
    assert last.why["description"] == "ebprof was told to end"
    assert set(seen.flight.folder.iterdir()) == {seen.first.folder, seen.asked.folder, last.folder}


def test_a_window_that_lacks_space_says_so_and_keeps_open_spans(story):
    seen = story(crowded)
    result = seen.save.report
    assert seen.save.why["shortened"] and not result["lost"]
    assert any("--max-size 1.00 MiB holds only the last" in text for text in result["warnings"])
    assert (seen.save.folder / "capture.ebprof").stat().st_size < 1.5 * (1 << 20)
    ops = {op["name"]: op for op in result["ops"]}
    assert ops["train"]["total_ns"] == result["duration_ns"]
    # Those that ended long ago do not come back as open.
    assert ops["in flight"]["unfinished"] <= 2
    assert sum(op["unfinished"] for op in result["ops"] if op["cat"] == "request") <= 4


def test_a_worker_that_crashes_is_saved_and_one_that_is_killed_is_not(story):
    seen = story(crowded)
    assert (seen.save.why["pid"], seen.save.why["signal"]) == (seen.worker, signal.SIGABRT)
    assert [save.folder.name[16:] for save in seen.flight.begun()] == ["exit", "stop"]


def test_the_recording_goes_on_when_one_of_its_targets_ends(story):
    seen = story(two_targets)
    assert (seen.exit.why["pid"], seen.exit.why["exit_status"]) == (seen.other, 3)
    assert (seen.hang.why["span"], seen.hang.why["span_open"]) == ("compute", True)
    assert sum(span["dur"] >= 2e6 for span in seen.hang.spans("compute")) == 1


def kinds_of_records(capture):
    data, at, kinds = capture.read_bytes(), 16, set()
    while at < len(data):
        end, at = at + 24 + struct.unpack_from("<I", data, at + 4)[0], at + 24
        while at < end:
            size, _, source, kind = struct.unpack_from("<IIBB", data, at)
            kinds.add((source, kind))
            at += 8 + (size + 7) // 8 * 8
    return kinds


def test_ranks_collectives_plugins_and_marks_outlast_the_window(story):
    first, later, _ = story(in_a_cluster).begun()
    assert (first.why["span"], first.why["span_open"]) == ("MPI_Bcast", True)
    (call,) = later.spans("MPI_Bcast")
    assert call["args"]["earlier_ns"] > 0 and call["args"]["bytes"] == 4
    assert {"pid": call["pid"], "key": "rank", "value": "3"} in later.report["metadata"]
    sources = {source["name"]: source["status"] for source in later.report["sources"]}
    assert sources["plugin:pressure"] == "ok"
    assert any("cpu" in counter["name"] for counter in later.report["counters"])
    assert TCP_MARKS in kinds_of_records(later.folder / "capture.ebprof")


def test_the_saves_of_ranks_are_listed_and_name_the_one_that_hangs(story):
    folder, saves = story(under_mpirun)
    listed = json.loads(run("ls", folder, "--json").stdout)["captures"]
    assert {each["path"] for each in listed} >= set(saves)
    run("merge", *saves, "-o", folder / "merged", "--format", "none")
    verdict = report(folder / "merged")["verdict"]
    assert "waiting for rank 1, which never arrived" in verdict["headline"]


def test_a_container_that_ends_is_saved_and_its_pod_is_followed(story):
    seen = story(in_a_pod)
    first, second, *_, last = seen.flight.begun()
    assert [(save.why["pid"], save.why["exit_status"]) for save in (first, second)] == [
        (seen.ended[0], 1),
        (seen.ended[1], 0),
    ]
    assert {"pid": seen.restarted, "key": "container", "value": "sidecar"} in last.report[
        "metadata"
    ]
    assert pids_in(last) <= {seen.restarted, *seen.ended}


def test_removing_a_save_spares_what_the_user_put_there_or_moved(story):
    seen = story(tidied)
    assert seen.was_spared
    assert sorted(os.listdir(seen.first.folder)) == ["notes.txt", "trace.pftrace"]
    assert (seen.first.folder.parent / "kept/capture.ebprof").exists()


def test_a_save_says_that_calls_were_missed_before_the_recording_ends(story):
    (funcs,) = (each for each in story(crowded).save.report["sources"] if each["name"] == "funcs")
    assert funcs["status"] == "partial" and "before their probes" in funcs["reason"]


def test_a_kept_save_opens():
    result = report(ROOT / "tests/data/format-1-flight.ebprof")
    why, ops = result["flight_recorder"], {op["name"]: op for op in result["ops"]}
    assert (why["reason"], why["signal"], why["window_ns"]) == ("exit", signal.SIGSEGV, 1e9)
    for name in ("train", LAYER, "compute"):
        assert (ops[name]["count"], ops[name]["unfinished"]) == (1, 1)
        assert ops[name]["total_ns"] == why["at_ns"]
    assert report(ROOT / "tests/data/format-1.ebprof")["flight_recorder"] is None
