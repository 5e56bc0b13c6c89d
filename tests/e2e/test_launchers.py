"""Ranks: their labels, the folder that they share, and a job that outlives its recording."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest
from containers import labels_by_pid
from harness import EBPROF, PATIENCE, chrome_events, read_line, report, run, wait_until
from mpi import MPIRUN, build_mpi

QUICK = ("--sources", "sched")
ECHO = ("sh", "-c", "echo ready; exec cat")


def task(rank, size, job="77"):
    """What srun gives each task."""
    names = "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_JOB_ID", "SLURM_STEP_ID"
    return os.environ | dict(zip(names, (str(rank), str(size), job, "0"), strict=True))


def ranks_of(result):
    labels = labels_by_pid(result).values()
    return sorted({int(each["rank"]) for each in labels if "rank" in each})


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def start_task(rank, size, *arguments, job="77", **options):
    pipes = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
    command = [EBPROF, *QUICK, *map(str, arguments)]
    return subprocess.Popen(command, env=task(rank, size, job), bufsize=0, **pipes, **options)


def end_tasks(tasks):
    """They end together, so that none is alone."""
    for each in tasks:
        assert read_line(each.stdout) == "ready\n"
    outputs = [each.communicate(timeout=PATIENCE) for each in tasks]
    assert [each.returncode for each in tasks] == [0] * len(tasks), outputs


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The folder of a real job of three ranks, with no -o, and what it printed."""
    folder = tmp_path_factory.mktemp("job")
    command = [*MPIRUN, "-n", "3", EBPROF, "--sources", "sched,mpi", "--", build_mpi("mpi_job.c")]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stderr
    (output,) = folder.iterdir()
    return output, result.stdout


def test_mpirun_fills_one_folder_and_the_job_runs_as_it_would(job):
    folder, printed = job
    assert re.fullmatch(r"ebprof-\d{8}-\d{6}", folder.name)
    assert names_in(folder) == ["rank-0", "rank-1", "rank-2"]
    assert sorted(printed.splitlines()) == [
        f"Once all ranks have ended: ebprof report {folder.name}",
        *(f"job: rank {rank}, sum 3, 1 CPU, SIGPIPE open" for rank in range(3)),
        *(f"rank {rank} saved to {folder.name}/rank-{rank}" for rank in range(3)),
    ]
    assert [ranks_of(report(folder / f"rank-{rank}")) for rank in range(3)] == [[0], [1], [2]]


def test_every_reader_takes_the_folder_as_the_whole_job(job, tmp_path):
    folder = shutil.copytree(job[0], tmp_path / "list/job")
    whole = report(folder)
    assert ranks_of(whole) == [0, 1, 2] and not whole["merged_missing"]
    assert whole["events"] == sum(report(part)["events"] for part in folder.iterdir())
    run("merge", f"{folder}/", "-o", tmp_path / "merged", "--format", "none")
    assert report(tmp_path / "merged")["events"] == whole["events"]
    run("diff", folder, tmp_path / "merged")
    (entry,) = json.loads(run("ls", folder.parent, "--json").stdout)["captures"]
    assert (entry["path"], entry["state"], entry["events"]) == (str(folder), "ok", whole["events"])
    run("export", folder, "--format", "chrome")
    assert {event["pid"] for event in chrome_events(folder)} >= set(labels_by_pid(whole))


def test_ranks_that_are_missing_or_cut_off_are_named_and_the_rest_kept(job, tmp_path):
    folder = shutil.copytree(job[0], tmp_path / "job")
    os.truncate(
        folder / "rank-2/capture.ebprof", (folder / "rank-2/capture.ebprof").stat().st_size - 8
    )
    cut = report(folder)
    assert cut["truncated"] and ranks_of(cut) == [0, 1, 2]
    shutil.rmtree(folder / "rank-2")
    os.truncate(folder / "rank-0/capture.ebprof", 100)
    run("merge", folder, "-o", tmp_path / "merged", "--format", "none")
    for result in report(folder), report(tmp_path / "merged"):
        assert ranks_of(result) == [1]
        assert [(part["rank"], part["reason"]) for part in result["merged_missing"]] == [
            (0, "its capture is cut off before its recording starts"),
            (2, "it wrote nothing to the job's folder"),
        ]
    assert "rank 0 is missing" in run("ls", folder, "--json").stdout
    os.truncate(folder / "rank-1/capture.ebprof", 0)
    assert "no rank in" in run("report", folder, check=False).stderr


def test_a_job_outlives_recordings_that_fail_or_end_and_gets_its_signals(tmp_path):
    (tmp_path / "rank-1").mkdir()
    (tmp_path / "rank-1/capture.ebprof").write_text("older")
    options = ["--command-status", *QUICK, "-d", "20ms", "-o", tmp_path]
    command = [EBPROF, *options, "--", build_mpi("mpi_job.c"), "wait"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    mpirun = subprocess.Popen([*MPIRUN, "-n", "2", *command], **pipes)
    try:
        lines = []
        while len(lines) < 2:
            assert (line := read_line(mpirun.stdout))
            lines += [line] if line.startswith("job:") else []
        assert all("sum 1, 1 CPU, SIGPIPE open" in line for line in lines)
        mpirun.send_signal(signal.SIGUSR2)
        printed, errors = mpirun.communicate(timeout=PATIENCE)
    finally:
        mpirun.terminate()
    assert mpirun.returncode == 0 and printed.count(b"got the signal") == 2, errors
    assert b"this rank is not recorded: " in errors and b"already holds a capture" in errors
    assert (tmp_path / "rank-1/capture.ebprof").read_text() == "older"


def test_two_jobs_in_one_place_get_a_folder_each(tmp_path):
    arguments = ("--format", "none", "--", *ECHO)
    end_tasks([start_task(n, 2, *arguments, job=j, cwd=tmp_path) for n in (0, 1) for j in "78"])
    assert [names_in(folder) for folder in tmp_path.iterdir()] == [["rank-0", "rank-1"]] * 2


@pytest.mark.parametrize("size", [1, 4])
def test_a_rank_that_is_alone_keeps_the_plain_layout(start, tmp_path, size):
    result = run("--pid", start(*ECHO).pid, "-d", "20ms", "-o", tmp_path, *QUICK, env=task(0, size))
    assert names_in(tmp_path) == ["capture.ebprof", "plugins", "trace.json"]
    assert "too short to judge" in result.stdout and "rank-0" not in result.stdout


def test_a_rank_that_is_alone_is_at_the_top_all_along_and_once_killed(start, record):
    first, second = (start(*ECHO, env=task(rank, 3)) for rank in (1, 2))
    recording = record("--pid", first.pid, *QUICK)
    folder, capture = recording.folder, recording.folder / "capture.ebprof"
    wait_until(lambda: run("report", capture, check=False).returncode == 0)
    again = run("--pid", first.pid, "-o", folder, *QUICK, check=False)
    assert again.returncode == 1 and "already holds a capture" in again.stderr
    recording.process.kill()
    recording.process.wait()
    assert ranks_of(report(capture)) == [1] and not report(folder)["merged"]

    run("--pid", second.pid, "-d", "20ms", "-o", folder, *QUICK, "--format", "none")
    copy = shutil.copytree(folder, folder.parent / "copy")
    assert ranks_of(report(folder)) == ranks_of(report(copy)) == [1, 2]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (("--", "sh", "-c", "exit 3"), 0),
        (("--command-status", "--", "true"), 0),
        (("--command-status", "--", "sh", "-c", "exit 3"), 3),
        (("--command-status", "-d", "1ms", "--", "sh", "-c", "sleep .1; kill -9 $$"), 137),
        (("--command-status", "--pid", "999999999"), 2),
    ],
)
def test_the_commands_status_is_passed_on_if_asked_for(arguments, status):
    result = run("-o", "-", *QUICK, *arguments, check=False, text=False)
    assert result.returncode == status, result.stderr


def test_only_a_job_of_several_goes_on_without_its_recording(tmp_path):
    def outcome(env, *arguments):
        (tmp_path / "capture.ebprof").write_text("older")
        command = ("--", "sh", "-c", "echo ran; exit 7")
        result = run("-o", tmp_path, *arguments, *command, env=env, check=False)
        return result.returncode, result.stdout

    assert outcome(task(0, 2)) == (1, "")
    assert outcome(task(0, 2), "--command-status") == (7, "ran\n")
    assert outcome(task(0, 2), "--command-status", "--sources", "shed") == (2, "")
    for alone in task(0, 1), os.environ | {"RANK": "0"}:
        assert outcome(alone, "--command-status") == (1, "")
    assert names_in(tmp_path) == ["capture.ebprof"]


def test_a_ranks_folder_is_never_a_symbolic_link(start, tmp_path):
    for name in "job", "elsewhere":
        (tmp_path / name).mkdir()
    (tmp_path / "job/rank-1").symlink_to(tmp_path / "elsewhere")
    target = start(*ECHO, env=task(1, 2))
    result = run("--pid", target.pid, "-d", "20ms", "-o", tmp_path / "job", *QUICK, check=False)
    assert result.returncode == 1 and "job/rank-1" in result.stderr
    assert names_in(tmp_path / "elsewhere") == []


def test_a_flight_recorder_does_not_follow_a_link_that_replaces_its_folder(start, record, tmp_path):
    target = start(*ECHO, env=task(1, 2))
    recording = record("--pid", target.pid, *QUICK, "--flight-recorder", "1s", "--format", "chrome")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    moved = (recording.folder / "rank-1").rename(tmp_path / "moved")
    (recording.folder / "rank-1").symlink_to(elsewhere)
    recording.stop()
    assert names_in(elsewhere) == []
    assert [names_in(save) for save in moved.iterdir()] == [["capture.ebprof", "trace.json"]]


def test_a_rank_that_comes_after_another_has_ended_joins_it(start, tmp_path):
    def record(rank, job):
        target = start(*ECHO, env=task(rank, 3, job))
        arguments = ("-d", "20ms", "-o", tmp_path, *QUICK, "--format", "none")
        return run("--pid", target.pid, *arguments, check=False)

    assert record(1, "77").returncode == 0
    assert "already holds a capture" in record(0, "78").stderr
    assert "rank 1 had ended alone" in record(0, "77").stderr
    assert "already holds the ranks of another job" in record(2, "78").stderr
    assert names_in(tmp_path) == ["rank-0", "rank-1"]
    assert ranks_of(report(tmp_path)) == [0, 1]


def test_the_workers_of_an_inner_launcher_are_the_ranks(start, record):
    script = "echo ready; read a; exec 3<&0; for r in 4 5; do RANK=$r WORLD_SIZE=8 cat <&3 & done"
    launcher = start("sh", "-c", f"{script}; wait", env=task(1, 2) | {"TOKEN": "hunter2"})
    recording = record("--pid", launcher.pid, *QUICK)
    launcher.tell("go")

    def has_only_workers():
        result = run("report", recording.folder, "--json", check=False)
        return result.returncode == 0 and ranks_of(json.loads(result.stdout)) == [4, 5]

    wait_until(has_only_workers)
    assert b"hunter2" not in (recording.stop().folder / "capture.ebprof").read_bytes()


def test_the_rank_is_an_ancestors_where_variables_were_dropped(start, tmp_path):
    ebprof = [EBPROF, "--pid", str(start(*ECHO).pid), "-d", "20ms", "-o", tmp_path, *QUICK]
    subprocess.run(["sh", "-c", 'env -i "$@"; true', "sh", *ebprof], env=task(2, 4), check=True)
    assert ranks_of(report(tmp_path)) == [2]


def test_a_label_wins_and_identity_is_no_label_of_the_capture(start, record):
    target = start(*ECHO, env=task(2, 4))
    result = record("--pid", target.pid, "-d", "20ms", *QUICK, "--label", "rank=3").wait().report
    assert result["labels"] == {"rank": "3"}
    assert labels_by_pid(result) == {target.pid: {"world_size": "4", "node": os.uname().nodename}}
