"""The record and doctor commands: their options, their limits, and what they say to bad input."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import EBPROF, PATIENCE, build, own_ops, report, run, wait_until


@pytest.fixture
def target(start):
    return start(build("scoped.c"))


def assert_refused(result, status, *words):
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    assert len(result.stderr.splitlines()) == 1 and "; " in result.stderr, result.stderr
    for word in words:
        assert word in result.stderr


def refuse(folder, status, arguments, *words, wrapper=()):
    """Also checks that nothing was left in the current folder."""
    before = sorted(folder.rglob("*"))
    command = [*wrapper, EBPROF, *map(str, arguments)]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=PATIENCE)
    assert_refused(result, status, *words)
    assert sorted(folder.rglob("*")) == before


def with_mount(mount):
    return ["unshare", "--mount", "sh", "-c", f'{mount} && exec "$@"', "sh"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "no target"),
        ("--pid 1 --cgroup /x", "more than one"),
        ("--pid redis", "pgrep"),
        ("1234", "--pid 1234"),
        ("reprot x", "'report'"),
        ("--pid PID --duration 5x", "500ms"),
        ("--pid PID --duration -1", "500ms"),
        ("--pid PID --duraton 5", "--duration"),
        ("--pid PID --format svg", "chrome"),
        ("--pid PID --sources schd", "sched"),
        ("--pid PID --sources -all", "nothing to record"),
        ("--pid PID --sources -funcs --func main", "turns off funcs"),
        ("--pid PID --label batch", "KEY=VALUE"),
        ("--pid PID --max-size 100", "64K"),
        ("--pid PID -o - --format chrome", "export"),
        ("--", "give the command"),
    ],
)
def test_bad_usage(tmp_path, target, arguments, words):
    refuse(tmp_path, 2, arguments.replace("PID", str(target.pid)).split(), words)


def test_bad_targets(tmp_path, target):
    target.ask("idle 0 x")
    thread = max(map(int, os.listdir(f"/proc/{target.pid}/task")))
    zombie = subprocess.Popen(["true"])
    wait_until(lambda: ") Z" in Path(f"/proc/{zombie.pid}/stat").read_text())
    refuse(tmp_path, 1, ["--pid", 2**22 + 1], "no process")
    refuse(tmp_path, 1, ["--pid", thread], f"--pid {target.pid}")
    refuse(tmp_path, 1, ["--pid", zombie.pid], "exited")
    refuse(tmp_path, 1, ["--dry-run", "--pid", 2], "kernel thread")
    refuse(tmp_path, 1, ["--cgroup", tmp_path], "not a cgroup")
    refuse(tmp_path, 1, ["-o", "a/b", "--", "no-such-program"], "PATH")
    zombie.wait()


def test_a_command_that_cannot_run(tmp_path):
    script = tmp_path / "script"
    script.write_text("#!/no/such/shell\n")
    refuse(tmp_path, 1, ["--", "./script"], "chmod")
    script.chmod(0o755)
    refuse(tmp_path, 1, ["-o", "a/b", "--", "./script"], "cannot run")


def test_a_host_that_cannot_record(tmp_path, target):
    arguments = ["--pid", target.pid]
    nobody = [
        "setpriv",
        "--reuid=65534",
        "--inh-caps=+dac_override",
        "--ambient-caps=+dac_override",
    ]
    refuse(tmp_path, 1, arguments, "sudo", wrapper=nobody)
    refuse(
        tmp_path,
        1,
        arguments,
        "container",
        wrapper=["setpriv", "--bounding-set=-all,+dac_override"],
    )
    no_btf = with_mount("mount -t tmpfs none /sys/kernel/btf")
    refuse(tmp_path, 1, arguments, "CONFIG_DEBUG_INFO_BTF", wrapper=no_btf)
    doctor = subprocess.run([*no_btf, EBPROF, "doctor"], capture_output=True, text=True)
    assert doctor.returncode == 1 and re.search("MISSING .*BTF", doctor.stdout)


def test_bad_output_folders(tmp_path, target):
    arguments = ["--pid", target.pid, "-d", "10ms", "-o"]
    (tmp_path / "file").touch()
    (tmp_path / "locked").mkdir()
    refuse(tmp_path, 1, [*arguments, "file"], "-o")
    read_only = with_mount("mount -t tmpfs -o ro none locked")
    refuse(tmp_path, 1, [*arguments, "locked"], "Read-only", wrapper=read_only)
    run(*arguments, tmp_path / "used")
    capture = (tmp_path / "used/capture.ebprof").read_bytes()
    refuse(tmp_path, 1, [*arguments, "used"], "already holds a capture")
    assert (tmp_path / "used/capture.ebprof").read_bytes() == capture


def test_the_default_output(tmp_path, target):
    result = run("record", "--pid", target.pid, "-d", "0.1", "--label", "batch=a=b", cwd=tmp_path)
    (folder,) = tmp_path.iterdir()
    assert re.fullmatch(r"ebprof-\d{8}-\d{6}", folder.name) and folder.name in result.stdout
    assert sorted(path.name for path in folder.iterdir()) == [
        "capture.ebprof",
        "plugins",
        "trace.json",
    ]
    assert result.stderr.startswith("recording") and len(result.stderr.splitlines()) == 1
    assert (report(folder)["duration_ns"], report(folder)["labels"]) == (10**8, {"batch": "a=b"})


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ("sched", ["sched"]),
        ("-sched,-pcie", ["scopes", "net", "io", "counters", "samples"]),
        ("net", ["net"]),
        ("scopes,+sched", ["scopes", "sched"]),
    ],
)
def test_choosing_sources(record, target, sources, expected):
    recording = record("--pid", target.pid, "--sources", sources, "--format", "none")
    assert target.ask("enabled") == str(int("scopes" in expected))
    assert [source["name"] for source in recording.stop().report["sources"]] == expected
    assert os.listdir(recording.folder) == ["capture.ebprof"]


def test_a_target_without_scopes_says_so(tmp_path):
    run("-o", tmp_path / "out", "--", "true")
    scopes, sched, *others = report(tmp_path / "out")["sources"]
    assert scopes["status"] == "unavailable" and "trace.h" in scopes["reason"]
    assert sched["status"] == "ok" and sched["events"] > 0
    assert [source["name"] for source in others] == ["net", "pcie", "io", "counters", "samples"]
    assert all(source["status"] != "unavailable" for source in others)


def test_a_capture_through_a_pipe(tmp_path):
    capture = run("-o", "-", "--", build("scoped.c"), "work 6", text=False, cwd=tmp_path)
    assert b"6\n" in capture.stderr and not os.listdir(tmp_path)
    result = json.loads(run("report", "-", "--json", input=capture.stdout, text=False).stdout)
    assert (own_ops(result)[0]["count"], result["truncated"]) == (6, False)


def test_a_stalled_reader_does_not_hold_the_target(target):
    command = [EBPROF, "--pid", str(target.pid), "-d", "2s", "-o", "-", "--sources", "scopes"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as ebprof:
        assert ebprof.stderr.readline().startswith(b"recording")
        target.ask("work 100000")
        wait_until(lambda: target.ask("enabled") == "0")
        capture = ebprof.stdout.read()
    result = json.loads(run("report", "-", "--json", input=capture, text=False).stdout)
    assert (result["events"], result["truncated"]) == (100_000, False)


def test_max_size_ends_the_recording(record, target):
    recording = record("--pid", target.pid, "--max-size", "1M", "--format", "none")
    target.ask("work 2000000")
    assert "--max-size" in recording.wait().stderr
    assert 2**19 < (recording.folder / "capture.ebprof").stat().st_size <= 2**20
    assert recording.count("work") > 100_000 and not recording.report["truncated"]
    assert any("--max-size" in warning for warning in recording.report["warnings"])


def test_a_full_disk_keeps_what_was_written(tmp_path):
    program = build("scoped.c")
    script = f"""mount -t tmpfs -o size=3M none . && cd "$PWD"
        {EBPROF} -o out -- {program} 'work 5000000' >&2; {EBPROF} report out --json"""
    command = ["unshare", "--mount", "sh", "-c", script]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert "5000000\n" in result.stderr and re.search("No space|nearly full", result.stderr)
    assert json.loads(result.stdout)["events"] > 100_000


def test_a_dry_run_lists_its_changes_and_makes_none(tmp_path, target):
    listing = run("--pid", target.pid, "--dry-run", cwd=tmp_path).stdout
    assert re.search(rf"pid {target.pid}, \S+/scoped: 1 uprobe with a semaphore", listing)
    assert "sched_switch" in listing
    run("--dry-run", "--", "touch", "ran", cwd=tmp_path)
    assert not os.listdir(tmp_path)


def test_progress_is_for_terminals(tmp_path, target):
    reader, terminal = os.openpty()
    command = [EBPROF, "--pid", str(target.pid), "-d", "1s", "-o", tmp_path / "out"]
    subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=terminal, check=True, timeout=PATIENCE
    )
    assert re.search(rb"\r\x1b\[K +\d\.\d s of 1\.00 s", os.read(reader, 65536))
    os.close(reader)
    os.close(terminal)


def test_help_and_doctor():
    assert all(word in run("--help").stdout for word in ("--pid", "--func", "report", "doctor"))
    assert run("help", "doctor").stdout.startswith("Usage: sudo ebprof doctor")
    findings = run("doctor").stdout
    assert re.search("^ok +source sched", findings, re.M) and "MISSING" not in findings
