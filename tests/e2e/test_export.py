"""`ebprof export`: where the files go, who may run it, and what it refuses."""

import os
import pty
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import EBPROF, PATIENCE, run
from readers import FORMATS, read, read_chrome, read_perfetto, read_xspace, xspace_files
from workloads import STEPS

pytest_plugins = ["workloads"]

NOBODY = 65534


@pytest.fixture(scope="module")
def capture(logged):
    return logged.folder / "capture.ebprof"


@pytest.fixture
def here(capture, tmp_path, monkeypatch):
    """The working folder, which holds only run/capture.ebprof."""
    (tmp_path / "run").mkdir()
    shutil.copy(capture, tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def files(folder):
    """All but the capture, with an XSpace's run and host left out."""
    return sorted(
        str(path.relative_to(folder)).split("/profile/")[0]
        for path in folder.rglob("*")
        if path.is_file() and path.name != "capture.ebprof"
    )


def is_whole(trace):
    return len(trace.named("train")) == STEPS


@pytest.mark.parametrize(
    ("arguments", "written"),
    [
        ("run", ["run/plugins", "run/trace.json"]),
        ("run/capture.ebprof --format perfetto", ["run/trace.pftrace"]),
        ("run --max-json-size 1K", ["run/plugins", "run/trace.pftrace"]),
        ("run -o new/", ["new/plugins", "new/trace.json"]),
        ("run -o . --format chrome", ["trace.json"]),
        ("run -o new --format chrome,perfetto", ["new/trace.json", "new/trace.pftrace"]),
        ("run -o new -f chrome -f xspace", ["new/plugins", "new/trace.json"]),
        ("run -o logs.v2 --format xspace", ["logs.v2/plugins"]),
        ("run -o new/bare --format chrome", ["new/bare"]),
    ],
)
def test_where_the_files_go(here, arguments, written):
    run("export", *arguments.split())
    assert files(here) == written


@pytest.mark.parametrize(
    ("format_name", "name", "reader"),
    [
        ("chrome", "a.json", read_chrome),
        ("perfetto", "a.pftrace", read_perfetto),
        ("xspace", "a.xplane.pb", read_xspace),
    ],
)
def test_a_named_file_and_a_pipe_get_the_same_bytes(here, format_name, name, reader):
    (here / name).write_text("an old export")
    assert name in run("export", "run", "-o", name).stdout
    assert is_whole(reader(name))
    assert stat.S_IMODE(os.stat(name).st_mode) == 0o600

    recorded = (here / "run/capture.ebprof").read_bytes()
    for output in ("-", "/dev/stdout"):
        piped = run("export", "-", "-f", format_name, "-o", output, input=recorded, text=False)
        assert piped.stdout == (here / name).read_bytes()


def test_step_can_be_chosen_afterwards(here):
    run("export", "run", "--step", "batch", "--format", ",".join(FORMATS))
    for format_name in FORMATS:
        steps = read("run", format_name).named("batch")
        assert {step.cat for step in steps} == {"step"}
        assert sorted(step.args["step_num"] for step in steps) == sorted(2 * [*range(STEPS)])


def test_a_split_xspace_file_is_numbered(here):
    result = run("export", "run", "-o", "a.xplane.pb", "--max-xspace-size", "8K")
    assert "split by time" in result.stdout
    assert is_whole(read_xspace(*here.glob("a_part*.xplane.pb")))


@pytest.mark.parametrize(
    ("arguments", "status", "hint"),
    [
        ("", 2, "needs an input"),
        ("run out.json", 2, "put -o before it"),
        ("missing -o new/a.json", 1, "missing"),
        ("missing/deeper", 1, "missing"),
        ("run --format callgrind", 2, "chrome, xspace, perfetto, hta, folded"),
        ("run --format none", 2, "nothing"),
        ("run -o a.txt", 2, "add --format"),
        ("run -o a.json.gz", 2, "gzip"),
        ("run -o a.json --format chrome,xspace", 2, "only one format"),
        ("run -o - --format chrome,xspace", 2, "only one format"),
        ("run -o run/capture.ebprof --format chrome", 2, "never replaces"),
        ("run -o run/capture.ebprof/a.json", 1, "Not a directory"),
        ("run -o /dev/full", 1, "No space left"),
        ("run -o - --format xspace --max-xspace-size 1K", 1, "give -o a folder"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(here, capture, arguments, status, hint):
    result = run("export", *arguments.split(), check=False)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (status, "", 1)
    assert hint in result.stderr
    assert sorted(path.name for path in here.rglob("*")) == ["capture.ebprof", "run"]
    assert (here / "run/capture.ebprof").read_bytes() == capture.read_bytes()


def test_a_renamed_capture_is_not_replaced(here, capture):
    shutil.copy(capture, "saved.json")
    assert run("export", "saved.json", "-o", "./saved.json", check=False).returncode == 2
    assert Path("saved.json").read_bytes() == capture.read_bytes()


def test_another_capture_is_not_replaced_under_any_name(here, capture):
    shutil.copy(capture, "run/trace.json")
    for output in ("run", "run/trace.json"):
        result = run("export", "run", "-o", output, check=False)
        assert result.returncode == 1 and "is a capture" in result.stderr
    assert Path("run/trace.json").read_bytes() == capture.read_bytes()


def test_captures_that_share_a_folder_keep_their_traces_apart(here, capture):
    Path("a").write_bytes(capture.read_bytes())
    Path("b").write_bytes(capture.read_bytes()[:-8])
    assert not run("export", "a", "-f", "chrome").stderr
    assert "truncated" in run("export", "b", "-f", "chrome").stderr
    assert files(here) == ["a", "a.traces/trace.json", "b", "b.traces/trace.json"]


def test_a_name_and_a_format_that_disagree(here):
    assert run("export", "run", "-f", "perfetto", "-o", "t.json", check=False).returncode == 2
    assert not files(here)


def test_binary_is_not_written_to_a_terminal(here):
    ours, terminal = pty.openpty()
    result = run("export", "run", "-f", "perfetto", "-o", os.ttyname(terminal), check=False)
    os.close(ours)
    os.close(terminal)
    assert result.returncode == 2 and "terminal" in result.stderr


def test_links_in_the_folder_are_not_followed(here):
    (here / "elsewhere").mkdir()
    (here / "elsewhere/kept").write_text("kept")
    (here / "run/trace.json").symlink_to(here / "elsewhere/kept")
    (here / "run/plugins").symlink_to(here / "elsewhere")
    assert run("export", "run", check=False).returncode == 1
    assert [path.read_text() for path in (here / "elsewhere").iterdir()] == ["kept"]
    assert sorted(os.listdir("run")) == ["capture.ebprof", "plugins", "trace.json"]


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_full_disk_keeps_the_old_file_and_leaves_no_new_one(here, format_name):
    script = f"""
        mkdir disk && mount -t tmpfs -o size=8k none disk && echo old > disk/trace.json
        "$0" export run --format {format_name} -o disk
        echo $? $(ls -A disk) $(cat disk/trace.json)
    """
    command = ["unshare", "--mount", "sh", "-c", script, EBPROF]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert result.stdout == "1 trace.json old\n"
    assert "No space left on device; free some space" in result.stderr


def test_any_user_can_export_and_under_sudo_gets_the_files(capture):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        home = Path(name)
        for path in (home, shutil.copy(capture, home), shutil.copy(EBPROF, home)):
            os.chown(path, NOBODY, NOBODY)
        arguments = ["export", home, "--format", ",".join(FORMATS), "-o"]
        subprocess.run(
            [home / "ebprof", *arguments, home / "plain"],
            **{"user": NOBODY, "group": NOBODY, "extra_groups": []},
            check=True,
            timeout=PATIENCE,
        )
        run(*arguments, home / "sudo", env={"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)})

        for folder in (home / "plain", home / "sudo"):
            assert all(is_whole(read(folder, format_name)) for format_name in FORMATS)
            assert len(xspace_files(folder)) == 1
            # XProf writes its caches into the run's folder.
            for path in (folder, *folder.rglob("*")):
                mode = 0o700 if path.is_dir() else 0o600
                assert (path.stat().st_uid, stat.S_IMODE(path.stat().st_mode)) == (NOBODY, mode)
