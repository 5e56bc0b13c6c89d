"""NVTX under `ebprof -- COMMAND`, where ebprof's library is the tool and every name is known."""

import os
import signal
import stat
import subprocess
from pathlib import Path

import builds
import pytest
import toolkits
from harness import EBPROF, PATIENCE, run, wait_until
from nvtx_jobs import (
    FORMS,
    PATCHED,
    PYTHON_JOB,
    VARIABLE,
    WIDE,
    Launched,
    by_name,
    denying,
    end,
    job,
    names,
    nested,
    shared_job,
    tool_environment,
)

ONLY = ("--sources", "nvtx")
NOBODY = 65534
FEW_SLEEPS = 20  # a wait for the probe that is not answered takes thousands


def launch(record, *arguments, **options):
    """Runs a command to its end."""
    target = Launched(record, *arguments, **options)
    return target.recording.wait()


def offered_path(record, *command, **options):
    script = f'echo ready; echo "${VARIABLE}"; exec "$@"'
    target = Launched(record, *ONLY, "--", "sh", "-c", script, "sh", *command, **options)
    return target, Path(target.read())


@pytest.mark.guest
def test_every_name_is_recovered(record):
    program = job("-DWIDE_PUSH", "-s")
    recording = launch(record, *ONLY, "--", program, "nest 9", "register", "forms", "cross")
    others = ["kept name", f"push wide {WIDE}", "first", "second", "third", "fourth"]
    assert names(recording) == {**nested(9), **dict.fromkeys(FORMS + others, 1)}
    found = by_name(recording)
    assert found["domain push"]["args"] == {"domain": "solver", "category": "seventh"}
    assert found["push ex"]["args"] == {"category": 7, "payload": -5}
    assert end(found["third"]) < end(found["fourth"]) and not found["third"].get("args")
    source = recording.source("nvtx")
    assert source["status"] == "ok" and not source["reason"]


@pytest.mark.parametrize("version", toolkits.VERSIONS)
def test_each_toolkit(record, version):
    recording = launch(record, *ONLY, "--", job("-s", version=version), "register", "forms")
    assert names(recording) == dict.fromkeys([*FORMS, "kept name"], 1)


@pytest.mark.parametrize("library", ["nvToolsExt", "nvtx3interop"])
def test_a_call_through_a_shared_library_counts_once(record, library):
    recording = launch(record, *ONLY, "--", shared_job(library), "nest 2", "register", "forms")
    assert names(recording) == {**nested(2), **dict.fromkeys([*FORMS, "kept name"], 1)}


def test_children_lose_no_range(record):
    script = '"$0" "nest 1" "child 2" </dev/null >/dev/null; exec "$0" "child 4"'
    recording = launch(record, *ONLY, "--", "sh", "-c", script, job())
    assert names(recording) == nested(7)
    assert len({span["pid"] for span in recording.spans("nvtx")}) == 3


def test_a_child_forked_during_the_first_call_does_not_hang(record):
    target = Launched(record, *ONLY, "--", job())
    target.process.send_signal(signal.SIGSTOP)
    answer = target.ask("race")
    target.process.send_signal(signal.SIGCONT)
    assert (answer, target.read()) == ("forked", "0")
    assert "another NVTX tool" not in (target.recording.wait().source("nvtx")["reason"] or "")


def test_the_children_of_a_process_that_is_not_recorded_do_not_wait(start, record):
    """It has the variable without being a descendant, as under srun."""
    _, path = offered_path(record, "cat")
    outsider = start(job(), "nest 1", "child 1", env={**os.environ, VARIABLE: str(path)})
    assert int(outsider.ask("sleeps children")) < FEW_SLEEPS < int(outsider.ask("sleeps"))


@pytest.mark.parametrize("call", ["process_vm_readv", "process_vm_writev"])
def test_nobody_waits_for_an_answer_that_cannot_be_given(record, tmp_path, call):
    target, path = offered_path(record, job(), "nest 1", **denying(call, tmp_path))
    assert target.read() == "ready"
    wait_until(lambda: not path.exists())
    source = target.recording.wait().source("nvtx")
    assert source["status"] == "partial" and "cannot answer the NVTX library" in source["reason"]


@pytest.mark.parametrize("chosen", [False, True])
def test_xla_gets_a_domain_only_if_the_source_was_asked_for(record, chosen):
    target = Launched(record, *("--sources", "+nvtx") * chosen, "--", job(), "nest 1")
    assert target.ask("domain other") == "1"
    assert target.ask("domain TSL") == str(int(chosen))
    target.ask("child 1")  # Its call waits until ebprof has looked at it.
    summary = " ".join(target.recording.stop().summary.split())
    assert ("XLA's ranges are off" in summary) != chosen


def test_the_real_nccl_names_its_ranges(record):
    load = f"load {toolkits.lib() / 'libnccl.so.2'}"
    recording = launch(record, *ONLY, "--", job(), load, "call ncclAllReduce")
    assert by_name(recording)["ncclAllReduce"]["args"]["domain"] == "NCCL"


def test_a_static_program_loads_nothing_and_is_treated_as_if_attached_to(record):
    target = Launched(record, *ONLY, "--", job("-static", "-s"), "register")
    # Two more, since no push can be shown to be unused.
    wait_until(lambda: target.ask("filled") == str(PATCHED + 2))
    target.ask("nest 2")
    assert names(target.recording.wait()) == nested(2)
    assert "first calls are not counted" in target.recording.source("nvtx")["reason"]


def test_the_python_package(record):
    recording = launch(record, *ONLY, "--", *PYTHON_JOB)
    assert names(recording) == dict.fromkeys(["step", "load", "saved", "epoch"], 1)
    assert by_name(recording)["load"]["args"] == {"domain": "data", "category": "io", "payload": 3}


def test_a_command_that_runs_as_another_user(record):
    """Its program is given as a descriptor's file, since that user cannot reach the folder."""
    environment = {**os.environ, "SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}
    with job().open("rb") as program:
        command = (f"/proc/self/fd/{program.fileno()}", "register", "forms")
        options = {"env": environment, "pass_fds": [program.fileno()]}
        assert "kept name" in names(launch(record, *ONLY, "--", *command, **options))


def test_only_root_can_replace_the_library_and_it_is_removed(record):
    target, path = offered_path(record, "cat")
    for part in (path, *path.parents):
        status = part.lstat()
        assert status.st_uid == 0 and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    target.recording.wait()
    assert not path.exists()


@pytest.mark.parametrize(
    ("spoil", "safe"),
    [
        ("true", True),
        (f"mkdir /run/ebprof; chown {NOBODY} /run/ebprof", False),
        ("mkdir -m 1777 /run/ebprof", False),
        ("chmod 777 /run", False),
        ("ln -s /tmp /run/ebprof", False),
        ("mount -o remount,noexec /run", False),
    ],
)
def test_a_folder_that_others_could_change_is_not_used(tmp_path, spoil, safe):
    mounts = "for folder in /run /var/lib; do mount -t tmpfs none $folder; done"
    command = ["unshare", "--mount", "sh", "-ec", f'{mounts}; {spoil}; exec "$@"', "sh", EBPROF]
    command += [*ONLY, "-o", tmp_path / "out", "--", "printenv", VARIABLE]
    output = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE).stdout
    assert output.startswith("/run/ebprof/" if safe else "/var/lib/ebprof/")


def test_a_killed_ebprof_leaves_a_library_that_declines(start, record):
    target, path = offered_path(record, "cat")
    target.recording.kill()
    target.process.stdin.close()
    late = start(job(), "register", env={**os.environ, VARIABLE: str(path)})
    assert late.ask("filled") == late.ask("nest 1") == "0"
    run(*ONLY, "-o", target.recording.folder.with_name("next"), "--", "true")
    assert not path.exists()


def test_the_command_outlives_ebprof_and_the_next_has_its_names(record):
    target = Launched(record, *ONLY, "--", job(), "register")
    children = Path(f"/proc/{target.process.pid}/task/{target.process.pid}/children")
    (pid,) = children.read_text().split()
    target.recording.kill()
    assert target.ask("nest 5") == target.ask("child 5") == "0"
    recording = record("--pid", pid, *ONLY, "--read-only")
    target.ask("forms")
    assert names(recording.stop()) == dict.fromkeys([*FORMS, "kept name"], 1)
    assert recording.source("nvtx")["status"] == "ok"
    target.process.stdin.close()


@pytest.mark.parametrize(
    "route", [(VARIABLE,), ("LD_PRELOAD", "-DENTRY=InitializeInjectionNvtx2Preinject")]
)
def test_the_users_own_tool_is_respected(record, tmp_path, route):
    log = tmp_path / "calls"
    environment = tool_environment(log, *route)
    target = Launched(record, *ONLY, "--", job(), "nest 1", env=environment)
    recording = target.recording.stop()
    assert log.read_text().splitlines() == ["push outer", "push inner", "pop", "pop"]
    assert not names(recording)


def test_read_only_and_dry_run_offer_no_library(tmp_path):
    show = ("sh", "-c", f'echo "[${VARIABLE}]"')
    assert run("--read-only", "-o", tmp_path / "a", "--", *show).stdout.startswith("[]\n")
    assert VARIABLE in run("--dry-run", "--", job()).stdout
    assert VARIABLE not in run("--dry-run", "--read-only", "--", job()).stdout


def scopes_job(*flags):
    strict = ("-Wall", "-Wextra", "-Wshadow", "-Werror")
    return builds.program("nvtx_scopes.c", *strict, *flags)


SCOPE_CALLS = [
    *("push own", "push ebprof/step -3", "push ebprof/literal", "push ebprof/named"),
    *("mark ebprof/instant", "pop", "pop"),
]


@pytest.mark.parametrize("language", ["c", "c++"])
def test_another_tool_sees_our_scopes(start, tmp_path, language):
    source = builds.PROGRAMS / "nvtx_scopes.c"
    command = ["g++", "-x", language, "-Wall", "-Wextra", "-Werror", source]
    command += [f"-I{builds.INCLUDE}", "-isystem", toolkits.include()]
    program = builds.cached(command, [source, *builds.INCLUDE.rglob("*.h")], "nvtx_scopes")
    assert start(program, env=tool_environment(tmp_path / "calls")).ask("") == "errno 0"
    explicit = ["start ebprof/begun", "start ebprof/async", "end 1", "end 2"]
    assert (tmp_path / "calls").read_text().splitlines() == [*SCOPE_CALLS, *explicit, "pop", "pop"]


def test_another_tool_sees_block_scopes_while_we_record_them(start, record, tmp_path):
    target = start(scopes_job(), env=tool_environment(tmp_path / "calls"))
    recording = record("--pid", target.pid, "--sources", "scopes")
    target.ask("")
    assert recording.stop().count("literal") == 1
    assert (tmp_path / "calls").read_text().splitlines() == [*SCOPE_CALLS, "pop", "pop"]


def test_disabled_scopes_do_not_go_to_nvtx(start, tmp_path):
    start(scopes_job("-DEBPROF_DISABLE"), env=tool_environment(tmp_path / "calls")).ask("")
    assert (tmp_path / "calls").read_text().splitlines() == ["push own", "pop"]


@pytest.mark.parametrize("sources", ["scopes,nvtx", "nvtx"])
@pytest.mark.parametrize("how", ["attach", "launch"])
def test_our_scopes_are_recorded_once(start, record, how, sources):
    if how == "attach":
        target = start(scopes_job())
        recording = record("--sources", sources, "--pid", target.pid)
    else:
        target = Launched(record, "--sources", sources, "--", scopes_job())
        recording = target.recording
    target.ask("")
    recording.stop() if how == "attach" else recording.wait()
    spans = ["own", "step", "literal", "named", "begun", "async"]
    assert [recording.count(name) for name in spans] == [1] * len(spans)
    assert set(names(recording)) == ({*spans, "instant"} if sources == "nvtx" else {"own"})
    found = {span["name"]: span for span in recording.spans()}
    assert end(found["step"]) <= end(found["own"])
