"""The Makefile, its scripts, the demo and the benchmarks."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, EBPROF, PATIENCE, ROOT, build, report, wait_until

NOBODY = 65534


def shell(*command, cwd=ROOT, **variables):
    """Runs a command as if it were typed, and not from inside make."""
    inherited = {k: v for k, v in os.environ.items() if not re.match("MAKE|MFLAGS|GIVING_BACK", k)}
    return subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=inherited | variables,
        capture_output=True,
        text=True,
        timeout=10 * PATIENCE,
    )


def test_make_names_missing_packages_and_builds_nothing(tmp_path):
    result = shell("make", "-j2", f"BUILD={tmp_path}", "CLANG=absent", "BPFTOOL=absent")
    assert result.returncode != 0
    assert "sudo apt-get install --no-install-recommends clang bpftool\n" in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("goals", "status"), [([], 0), (["no-such-goal"], 2)])
def test_root_leaves_nothing_of_its_own_in_a_users_checkout(tmp_path, goals, status):
    shutil.copy(ROOT / "Makefile", tmp_path)
    for folder in ("bpf", "exporters", "scripts", "sdk", "tests", "user", "vmlinux"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shell("chown", "-R", f"{NOBODY}:{NOBODY}", tmp_path)

    result = shell("make", "build/user/base/io.o", *goals, cwd=tmp_path)

    assert result.returncode == status, result.stderr
    assert (tmp_path / "build/user/base/io.o").exists()
    assert {path.lstat().st_uid for path in tmp_path.rglob("*")} == {NOBODY}


@pytest.mark.parametrize(
    "test",
    [
        "def test_it(): pytest.skip()",
        "@pytest.mark.skipif(True, reason='')\ndef test_it(): pass",
        "@pytest.mark.xfail\ndef test_it(): assert False",
        "pytest.importorskip('absent')",
    ],
)
def test_a_skip_fails_in_ci(tmp_path, test):
    shutil.copy(ROOT / "tests/conftest.py", tmp_path)
    (tmp_path / "test_it.py").write_text(f"import pytest\n{test}\n")
    helpers = str(ROOT / "tests/e2e")
    result = shell(sys.executable, "-m", "pytest", cwd=tmp_path, CI="true", PYTHONPATH=helpers)
    assert result.returncode != 0
    assert "no test may be skipped in CI" in result.stdout


def test_the_demo_records_the_example_and_stops_it(tmp_path):
    (tmp_path / "ebprof").symlink_to(EBPROF)
    example = build(ROOT / "examples/train.c", "-D_GNU_SOURCE", "-lm")
    (tmp_path / "examples").symlink_to(example.parent)
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/capture.ebprof").write_text("from the last demo")

    result = shell("scripts/demo", tmp_path)

    assert result.returncode == 0, result.stderr
    assert "backward" in result.stdout
    recorded = report(tmp_path / "demo")
    assert recorded["steps"]["count"] > 0
    assert {"forward", "backward", "read_batch"} <= {op["name"] for op in recorded["ops"]}
    assert "queue_depth" in {counter["name"] for counter in recorded["counters"]}
    pid = re.search(r"--pid (\d+)", result.stdout)[1]
    wait_until(lambda: not Path(f"/proc/{pid}/exe").exists())


@pytest.mark.slow
def test_every_benchmark_runs():
    result = shell("make", "bench", f"BUILD={BUILD}", "BENCH_FLAGS=--quick")
    assert result.returncode == 0, result.stderr
    assert len(re.findall(r"\| (met|MISSED) +\|", result.stdout)) == 29
    assert result.stdout.count("bpftrace: ") == 4
