"""`ebprof remote --job-server`, against a framework's real profiler server in a container."""

import contextlib
import json
import signal
import subprocess

import readers
from harness import EBPROF, PATIENCE, Target, read_line, report, wait_until
from serving import Server, children_of
from traceme_checks import CLOSED, STEPS, assert_same_operators, command_for, own_events

CONTAINER = "unshare", "--pid", "--fork", "--mount-proc", "--uts"
RENAME = "sh", "-c", 'echo pod >/proc/sys/kernel/hostname && exec "$@"', "sh"


def assert_job_server_joins(environment, host, folder):
    """The server listens on every address, so all of this runs in the host's network namespace."""
    with contextlib.ExitStack() as stack:
        job = Target(*host.command(*CONTAINER, *RENAME, *command_for(environment)))
        stack.callback(job.kill)
        (pid,) = children_of(job.pid)
        job.ask("start_server 9012")
        server = Server("--pid", pid, "--sources", "traceme", prefix=host.command())
        stack.callback(server.kill)
        command = EBPROF, "remote", server.address, "--job-server", "localhost:9012", "-o", folder
        remote = subprocess.Popen(host.command(*command), stderr=subprocess.PIPE, bufsize=0)
        stack.callback(remote.kill)
        assert read_line(remote.stderr).startswith("recording")
        # Once ebprof listens to the job's profiler, both have every step.
        wait_until(lambda: json.loads(job.ask("is_probed")))
        job.ask(f"train {STEPS}")
        remote.send_signal(signal.SIGINT)
        assert remote.wait(PATIENCE) == 0, remote.stderr.read()
        wait_until(lambda: int(job.ask("gate")) == CLOSED)
        job.ask("train 1")

    result = report(folder)
    assert [process["pid"] for process in result["processes"]] == [pid]
    assert result["steps"]["count"] == STEPS and result["merged"][1]["duplicates"] > 10 * STEPS
    theirs = list(own_events(readers.parse_xspace(folder / "jobs/localhost-9012.xplane.pb")))
    assert_same_operators(readers.read_chrome(folder / "trace.json").events, theirs)
    assert len(readers.xspace_files(folder)) == 1
