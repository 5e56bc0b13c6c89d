"""The export `pstats`. test_python_calls.py compares its figures with cProfile's."""

import pstats
import socket
import subprocess
import sys
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
import pythons
from harness import PATIENCE, ROOT, report, run, wait_until
from python_calling import OPTIONS, PROGRAM, evaluate, stats_of
from viewers import free_port

ODD_FILE = "<b>café\udcff.py"


def snakeviz_page(path):
    port = free_port()
    command = [Path(sys.executable).with_name("snakeviz"), "-s", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen([*command, path], stdout=subprocess.DEVNULL) as server:

        def is_listening():
            assert server.poll() is None, "snakeviz ended"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_until(is_listening)
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            url = f"http://127.0.0.1:{port}/snakeviz/{urllib.parse.quote(str(path), safe='')}"
            return opener.open(url, timeout=PATIENCE).read().decode()
        finally:
            server.kill()


def test_pstats_and_snakeviz_open_the_calls(start, record):
    target = start(pythons.DEBIAN, PROGRAM)
    recording = record("--pid", target.pid, *OPTIONS)
    evaluate(target, f"fibonacci(10), exec(compile('pass', {ODD_FILE!a}, 'exec'))")
    assert "snakeviz " in recording.stop().summary
    assert ("<b>café\\udcff.py", 1, "<module>") in stats_of(recording)
    page = snakeviz_page(recording.folder / "profile.pstats")
    assert "177/1" in page and "(fibonacci)" in page


def test_without_calls_it_is_estimated_from_samples_and_says_so(start, record, tmp_path):
    target = start(pythons.DEBIAN, PROGRAM)
    recording = record("--pid", target.pid, "--sources", "samples,python", "--format", "none")
    evaluate(target, "spin(0.6)")
    said = run("export", recording.stop().folder, "-o", tmp_path / "a.prof")
    assert "counts samples, not calls" in said.stdout + said.stderr
    stats = {key[2]: row for key, row in pstats.Stats(str(tmp_path / "a.prof")).stats.items()}
    outermost, frames, own, total, callers = stats["fibonacci"]
    assert 20 < outermost < frames and 0.3 < total < 0.9 and own == pytest.approx(total)
    assert {key[2] for key in callers} == {"spin", "fibonacci"}
    assert "counts samples, not calls" in snakeviz_page(tmp_path / "a.prof")


def test_a_capture_without_python_is_refused(tmp_path):
    capture = ROOT / "tests/data/format-1.ebprof"
    result = run("export", capture, "--format", "pstats", "-o", tmp_path / "a.prof", check=False)
    assert result.returncode == 1 and "--python-calls" in result.stderr
    assert not (tmp_path / "a.prof").exists()


def test_a_kept_capture_of_format_1_has_its_calls(tmp_path):
    capture = ROOT / "tests/data/format-1-python-calls.ebprof"
    ops = {
        op["name"]: (op["count"], op["total_ns"], op["unfinished"]) for op in report(capture)["ops"]
    }
    assert (ops["leaf"], ops["wait_for"]) == ((8, 15970, 0), (1, 75815124, 1))
    run("export", capture, "-o", tmp_path / "a.prof")
    stats = pstats.Stats(str(tmp_path / "a.prof")).stats
    assert stats["/tmp/job/calls.py", 33, "fibonacci"][:2] == (1, 177)
