"""Programs that record themselves, with <ebprof/capture.h> and with the Python package."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import cluster
import psutil
import pytest
import python_package
import serving
from harness import EBPROF, INCLUDE, PROGRAMS, build, own_ops, report, run, wait_until

STRICT = ("-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wconversion", "-Werror")
SOURCE = "package/self_capture.c"
SCRIPT = PROGRAMS / "package/evaluating.py"
START = "ebprof.start('logs', sources='scopes')"
NOBODY = 65534
CONTAINED = ("unshare", "--pid", "--fork", "--mount-proc")

serve = serving.serve


def variables(**more):
    return os.environ | {"EBPROF_PROGRAM": str(EBPROF), "EBPROF_SERVER": ""} | more


def names(path):
    return {op["name"] for op in own_ops(report(path))}


def helpers(tmp_path):
    """The go-between, and its collector, of the programs that run in that folder."""
    found = psutil.process_iter(["name", "cwd", "cmdline"])
    ours = [
        each for each in found if (each.info["name"], each.info["cwd"]) == ("ebprof", str(tmp_path))
    ]
    return {each.info["cmdline"][1]: each for each in ours if each.info["cmdline"]}


@pytest.fixture
def c_program(start, tmp_path):
    return start(build(SOURCE, "-std=c99", *STRICT), cwd=tmp_path, env=variables())


@pytest.fixture
def python(start, tmp_path):
    def start_python(*wrapper, **options):
        options.setdefault("env", python_package.environment())
        return start(*wrapper, sys.executable, SCRIPT, cwd=tmp_path, **options)

    return start_python


def test_c_starts_and_stops_and_uses_a_logdir_again(c_program, tmp_path):
    assert "has not started" in c_program.ask("stop")
    c_program.ask("before")
    first = c_program.ask("start my logs")
    c_program.ask("first")
    assert c_program.ask("start again") == "-1 this capture is running; stop it first"
    assert "recording itself already" in c_program.ask("other again")
    assert c_program.ask("stop") == first and first.startswith(f"0 {tmp_path}/my logs/ebprof-")
    assert names(tmp_path / "my logs") == {"first"}

    assert c_program.ask("block my logs") == "left"
    assert (names(tmp_path / "my logs"), names(first[2:])) == ({"in block"}, {"first"})
    assert "in block" in (tmp_path / "my logs/trace.json").read_text()
    runs = [path.relative_to(tmp_path).parts[:3] for path in tmp_path.rglob("*.xplane.pb")]
    assert runs == [("my logs", "plugins", "profile")] * 2
    assert os.listdir(tmp_path) == ["my logs"]
    listed = [line.split()[1] for line in run("ls", "my logs", cwd=tmp_path).stdout.splitlines()]
    assert [path[:12] for path in listed[1:]] == ["logs/ebprof-"] * 2
    wait_until(lambda: not helpers(tmp_path))


def test_cpp_has_an_object_and_prints_only_an_error_that_nobody_read(start, tmp_path):
    program = build(SOURCE, "-std=c++11", "-fno-exceptions", *STRICT, compiler="g++")
    target = start(program, cwd=tmp_path, env=variables(), stderr=subprocess.PIPE)
    assert report(target.ask("object logs"))["instants"][0]["name"] == "with object"
    refusal = "cannot create a folder in '/dev/null/{}': Not a directory; choose another logdir"
    assert target.ask("object /dev/null/a") == refusal.format("a")
    assert target.ask("block /dev/null/b") == "left"
    assert target.finish() == 0
    assert target.process.stderr.read().decode() == f"ebprof: {refusal.format('b')}\n"


@pytest.mark.parametrize("language", [("c", "-std=c99"), ("c++", "-std=c++11")])
def test_clang_has_no_complaint(language):
    command = ["clang", "-x", *language, *STRICT, f"-I{INCLUDE}", "-fsyntax-only"]
    subprocess.run([*command, PROGRAMS / SOURCE], check=True)


def test_disabled_it_succeeds_and_runs_nothing(start, tmp_path):
    program = build(SOURCE, "-std=c99", *STRICT, "-DEBPROF_DISABLE")
    target = start(program, cwd=tmp_path, env=variables())
    assert [target.ask(line) for line in ("start a", "stop", "block b")] == ["0 ", "0 ", "left"]
    assert not os.listdir(tmp_path) and b"posix_spawn" not in program.read_bytes()


def test_a_set_user_id_program_takes_nothing_from_its_callers_environment(start, tmp_path):
    """With its real and effective users apart, a program starts as a set-user-ID one does."""
    command = "setpriv", f"--ruid={NOBODY}", build(SOURCE, "-std=c99", *STRICT)
    callers = variables(SUDO_UID=str(NOBODY), SUDO_GID=str(NOBODY))
    assert "absolute path" in start(*command, cwd=tmp_path, env=callers).ask("start logs")
    target = start(*command, EBPROF, cwd=tmp_path, env=callers)
    folder = target.ask("start logs")
    seen = [(each.environ(), each.uids().real) for each in helpers(tmp_path).values()]
    assert seen == [({}, 0)] * 2
    target.ask("privileged")
    assert target.ask("stop") == folder and names(folder[2:]) == {"privileged"}
    assert {path.lstat().st_uid for path in tmp_path.rglob("*")} == {0}


def test_the_files_are_written_when_the_program_is_killed(c_program, tmp_path):
    c_program.ask("start logs")
    c_program.ask("last")
    c_program.kill()
    wait_until(lambda: not helpers(tmp_path))
    assert names(tmp_path / "logs") == {"last"} and not report(tmp_path / "logs")["truncated"]
    assert (tmp_path / "logs/trace.json").exists()


@pytest.mark.parametrize(("victim", "said"), [("record", "signal 9"), ("driven", "was killed")])
def test_stop_says_that_ebprof_was_killed(c_program, tmp_path, victim, said):
    c_program.ask("start logs")
    helpers(tmp_path)[victim].kill()
    assert said in c_program.ask("stop")
    wait_until(lambda: not helpers(tmp_path))


def test_the_collector_inherits_nothing_and_is_no_child(python, tmp_path):
    target = python()
    target.ask("signal.signal(signal.SIGCHLD, signal.SIG_IGN)")
    target.ask("signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])")
    target.ask("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])")
    target.ask("os.set_inheritable((ends := os.pipe())[1], True)")
    target.ask(f"in_thread(lambda: {START})")
    assert target.ask("os.wait()").startswith("ChildProcessError")
    assert target.ask("os.close(ends[1]) or os.read(ends[0], 1)") == "b''"
    assert set(helpers(tmp_path)["record"].cpu_affinity()) >= os.sched_getaffinity(0)

    os.killpg(target.pid, signal.SIGINT)  # as a terminal does
    assert target.read() == "KeyboardInterrupt: "
    target.ask("work('after Ctrl-C')")
    assert names(target.ask("ebprof.stop()")) == {"after Ctrl-C"}
    assert target.ask("ebprof.report('logs')") == str(report(tmp_path / "logs"))
    assert target.ask("ebprof.report('absent')").startswith("Error: cannot open 'absent'")


def test_options_and_the_agent_reach_a_program_that_is_a_containers_init(python, tmp_path):
    target = python(*CONTAINED)
    options = "sources=['scopes', 'python'], python_calls=True, label={'lr': 0.1}, gpu=False"
    options += ", format=('perfetto', 'xspace'), step=None"
    folder = target.ask(f"profile(b'logs', lambda: work('it'), {options}).folder")
    assert target.ask("os.wait()").startswith("ChildProcessError")
    assert {"it", "work"} <= {name.split()[0] for name in names(folder)}
    assert report(folder)["labels"] == {"lr": "0.1"}
    assert sorted(os.listdir(folder)) == ["capture.ebprof", "trace.pftrace"]


def test_ranks_that_share_a_logdir_each_get_a_folder(python):
    ranks = [python(env=python_package.environment(RANK=rank, WORLD_SIZE=2)) for rank in (0, 1)]
    for step in START, "work('rank ' + os.environ['RANK'])", "ebprof.stop()":
        for rank in ranks:
            rank.tell(step)
        folders = [rank.read() for rank in ranks]
    assert [names(folder) for folder in folders] == [{"rank 0"}, {"rank 1"}]


def test_a_forked_child_neither_ends_the_capture_nor_holds_it_up(python):
    assert names(python().ask("fork_within('logs')")) == {"after the child left"}


def test_an_exception_and_the_programs_end_both_stop_it(python, tmp_path):
    target = python()
    raised = target.ask("profile('logs', lambda: work('first') or 1 / 0, sources='scopes')")
    assert raised.startswith("ZeroDivisionError") and names(tmp_path / "logs") == {"first"}
    target.ask(START)
    assert target.ask(START).endswith("is running; stop it first")
    target.ask("work('second')")
    assert target.finish() == 0
    assert names(tmp_path / "logs") == {"second"}


def test_a_capture_that_ends_by_itself_and_a_logdir_with_other_files(python, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/trace.json").write_text("mine")
    target = python(stderr=subprocess.PIPE)
    folder = target.ask("ebprof.start('logs', sources='scopes', duration='10ms')")
    assert target.ask("ebprof.stop()") == folder and Path(folder, "trace.json").exists()
    assert (tmp_path / "logs/trace.json").read_text() == "mine"
    target.finish()
    assert f"open '{folder}' instead" in target.process.stderr.read().decode()


def test_a_flight_recorders_last_save_stands_for_its_capture(python, tmp_path):
    options = "sources='scopes', flight_recorder='1m'"
    call = f"profile('logs', lambda: work('saved'), {options}).report()['flight_recorder']"
    assert python().ask(f"{call}['reason']") == "stop"
    assert names(tmp_path / "logs") == {"saved"} and (tmp_path / "logs/trace.json").exists()


def test_mistakes_raise_one_type_and_leave_nothing(python, tmp_path):
    target = python()
    for call, said in {
        "stop()": "no capture running",
        "start('')": "the logdir is empty",
        "start('logs', program='absent')": "cannot run 'absent': No such file",
        "start('logs', program='/bin/cat')": "'/bin/cat' did not answer as ebprof does, and said: ",
        "start('logs', sorces='scopes')": "--sources",
        "start('logs', output='x')": "'--output=x' cannot be given here",
        "start('logs', sources='scopes', dry_run=True)": "ended without recording",
        "report('logs', program='absent')": "cannot run 'absent'",
        "Profile('logs').report()": "no report yet",
        "Profile('logs').folder": "no folder yet",
    }.items():
        answer = target.ask(f"ebprof.{call}")
        assert answer.startswith("Error: ") and said in answer, call
    assert not os.listdir(tmp_path)


def test_ctrl_c_ends_a_wait_during_which_other_threads_run(python, tmp_path):
    silent = tmp_path / "silent"
    silent.write_text("#!/bin/sh\nprintf '\\0'\nexec 3<&0\ncat <&3 &\n")
    silent.chmod(0o755)
    target = python()
    target.tell("interrupt_when_waiting() or ebprof.start('logs', program='./silent')")
    assert target.read() == "KeyboardInterrupt: "
    assert "no capture running" in target.ask("ebprof.stop()")


@pytest.fixture
def unprivileged(start):
    """Starts Python as nobody, in a folder with copies of what it needs."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        shutil.copytree(python_package.site() / "ebprof", f"{folder}/site/ebprof")
        shutil.copy(SCRIPT, folder)
        shutil.copy(EBPROF, folder)
        shutil.chown(folder, NOBODY)
        environment = {"PYTHONPATH": "site", "PATH": f"{folder}:/usr/bin"}
        become = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        yield lambda *wrapper: start(
            *wrapper, *become, "/usr/bin/python3", SCRIPT.name, cwd=folder, env=environment
        )


def test_without_privileges_the_error_gives_the_remedies(unprivileged):
    target = unprivileged()
    answer = target.ask(START)
    assert answer.startswith("Error: recording needs root, to load BPF programs; use sudo")
    assert "'ebprof serve'" in answer and "EBPROF_SERVER" in answer
    assert target.ask("os.path.exists('logs')") == "False"


def test_a_server_records_an_unprivileged_program_in_a_container(unprivileged, serve):
    """All three are process 1."""
    neighbour, target, stranger = (unprivileged(*CONTAINED) for _ in range(3))
    pids = [serving.children_of(each.pid)[0] for each in (neighbour, target)]
    server = serve("--pid", "{},{}".format(*pids), "--sources", "scopes")
    target.ask(f"os.environ.update(EBPROF_SERVER='{server.address}')")

    assert "its own command line says what to record" in target.ask(START)
    folder = target.ask("ebprof.start('logs', label={'k': 'v'})")
    assert [each.ask("ebprof.enabled()") for each in (neighbour, target)] == ["False", "True"]
    target.ask("work('served')")
    assert target.ask("ebprof.stop()") == folder
    assert target.ask("ebprof.report('logs')['ops'][0]['name']") == "served"
    assert len(list(Path(folder).parent.glob("plugins/profile/*/*.xplane.pb"))) == 1

    refusal = stranger.ask(f"ebprof.start('logs', server='{server.address}')")
    assert refusal.startswith("Error: ") and "process 1 is not among this server's" in refusal
    server.stop()
    assert "refused" in target.ask("ebprof.start('logs')")


def test_a_server_on_another_host_does_not_take_the_pid_for_one_of_its_own(python, serve, tmp_path):
    target = python()
    server = serve("--pid", target.pid, prefix=cluster.Node(0, 0, tmp_path).disguise())
    assert "on another host" in target.ask(f"ebprof.start('logs', server='{server.address}')")
