"""`ebprof ls`."""

import json
import os
import shutil
import signal
import struct
import subprocess

import pytest
from harness import EBPROF, ROOT, Recording, Target, build, report, run


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ls") / "run"
    options = ["--sources", "sched", "--format", "none", "-o", folder]
    run(*options, "--", "sh", "-c", "sleep 0.1; : \033[31m")
    return folder


def listing(*arguments, **options):
    captures = json.loads(run("ls", "--json", *arguments, **options).stdout)["captures"]
    return {os.path.basename(capture["path"]): capture for capture in captures}


def test_it_agrees_with_the_report(recorded):
    result = report(recorded)
    for place in recorded.parent, recorded, recorded / "capture.ebprof":
        (entry,) = listing(place).values()
        assert entry["state"] == "ok" and entry["verified"] and entry["verdict"]["current"]
        assert entry["verdict"]["primary"] == result["verdict"]["primary"]
        assert (entry["duration_ns"], entry["events"]) == (result["duration_ns"], result["events"])
        assert entry["size_bytes"] == (recorded / "capture.ebprof").stat().st_size
        assert entry["command"].startswith("sh -c") and entry["processes"] == 2
    text = run("ls", cwd=recorded.parent).stdout
    assert text.splitlines()[1].startswith("run ") and result["verdict"]["primary"] in text
    assert "\033" not in text


def test_bad_captures_are_listed_as_such(recorded, tmp_path):
    whole = (recorded / "capture.ebprof").read_bytes()
    last = whole.rindex(b"CHNK")
    files = {
        "renamed": whole,
        "cut.ebprof": whole[: whole.rindex(b"CHNK", 0, last)],
        "flipped.ebprof": whole[: last - 1] + bytes([whole[last - 1] ^ 1]) + whole[last:],
        "empty.ebprof": b"",
        "newer.ebprof": whole[:8] + struct.pack("<I", 99) + whole[12:],
        "notes.txt": b"no capture",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    os.mkfifo(tmp_path / "pipe.ebprof")
    (tmp_path / "other").mkdir()
    assert {name: entry["state"] for name, entry in listing(tmp_path).items()} == {
        "renamed": "ok",
        "cut.ebprof": "truncated",
        "flipped.ebprof": "damaged",
        "empty.ebprof": "damaged",
        "newer.ebprof": "newer",
    }
    assert "needs a newer ebprof" in run("ls", tmp_path).stdout


def test_another_users_capture_is_unreadable(recorded, tmp_path):
    shutil.copytree(recorded, tmp_path / "theirs")
    os.chown(tmp_path / "theirs", 65534, 65534)
    command = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", EBPROF, "ls", "--json"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    (entry,) = json.loads(result.stdout)["captures"]
    assert (entry["state"], entry["size_bytes"], entry["verdict"]) == ("unreadable", None, None)


def test_a_large_capture_is_judged_once_and_not_while_it_grows(tmp_path):
    target = Target(build("watched.c"), "flood")
    try:
        options = ["--pid", target.pid, "--sources", "scopes", "--format", "none"]
        recording = Recording(tmp_path / "big", *options, "--max-size", "8M")
        recording.process.send_signal(signal.SIGSTOP)
        try:
            assert listing(tmp_path)["big"]["state"] == "recording"
        finally:
            recording.process.send_signal(signal.SIGCONT)
        recording.wait()
    finally:
        target.kill()
    kept = listing(tmp_path)["big"]
    assert kept["state"] == "ok" and kept["verdict"]["current"]

    whole = (tmp_path / "big/capture.ebprof").read_bytes()
    (tmp_path / "bare.ebprof").write_bytes(whole[: whole.rindex(b"CHNK")])
    bare = listing(tmp_path)["bare.ebprof"]
    assert bare["verdict"] is None and bare["duration_ns"] == kept["duration_ns"]
    assert bare["command"] == kept["command"]
    assert (
        listing(tmp_path / "bare.ebprof", "--analyze")["bare.ebprof"]["verdict"] == kept["verdict"]
    )

    # Another build has another id in its notes.
    program = EBPROF.read_bytes()
    note = program.index(struct.pack("<III4s", 4, 20, 3, b"GNU")) + 16
    other = tmp_path / "other-ebprof"
    other.write_bytes(program[:note] + bytes(20) + program[note + 20 :])
    other.chmod(0o700)
    text = subprocess.run([other, "ls", tmp_path / "big"], capture_output=True, text=True).stdout
    assert "* As judged by the build" in text and "*" not in run("ls", tmp_path / "big").stdout


def test_captures_of_earlier_releases_get_a_verdict():
    kept = sorted((ROOT / "tests/data").rglob("*.ebprof"))[:3]
    entries = listing(*kept).values()
    assert entries and all(entry["verdict"]["current"] for entry in entries)


def test_nothing_to_list(tmp_path):
    assert listing(tmp_path) == {} and run("ls", tmp_path).stdout == ""
    result = run("ls", tmp_path / "missing", check=False)
    assert result.returncode == 1 and "cannot list" in result.stderr
