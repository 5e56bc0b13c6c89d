"""JAX's clients, against `ebprof serve` and a job that has no profiler server."""

import contextlib
import importlib.util
import os
import subprocess
from pathlib import Path

import environments
import pytest
import readers
import serving
import viewers
from harness import PATIENCE, build
from traceme_checks import Job

serve = serving.serve

PARENT = """
import sys, jax
unregister = jax.profiler.register_subprocess(int(sys.argv[1]), int(sys.argv[2]))
options = jax.profiler.ProfileOptions()
options.advanced_configuration = {"profile_subprocesses": True}
print("ready", flush=True)
for folder in sys.stdin:
    with jax.profiler.trace(folder.strip(), profiler_options=options):
        with jax.profiler.TraceAnnotation("parent"):
            print("tracing", flush=True)
            input()
    print("done", flush=True)
"""


@pytest.fixture
def job():
    job = Job("jax")
    yield job
    job.kill()


def shown(logdir):
    """The events of the one run, as XProf's trace viewer gets them."""
    with contextlib.closing(viewers.XProf(logdir)) as xprof:
        (run,) = xprof.get("runs")
        return xprof.tool(run, "trace_viewer@")["traceEvents"]


def test_collect_profile(serve, job, tmp_path):
    server = serve("--pid", job.pid)
    # It needs xprof, which the tests' own environment has. JAX's packages come first.
    (own,) = environments.python("jax").parents[1].glob("lib/*/site-packages")
    path = f"{own}:{Path(importlib.util.find_spec('xprof').origin).parents[1]}"
    command = [environments.python("jax"), "-m", "jax.collect_profile", str(server.port), "30000"]
    command += ["--log_dir", tmp_path, "--no_perfetto_link", "--session_id", "mine"]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path}) as client:
        server.wait_for("recording ")
        job.do("train", 3)
        server.terminate("mine")
        assert client.wait(PATIENCE) == 0
    assert len(readers.read_xspace(*readers.xspace_files(tmp_path)).named("train")) == 3
    assert any(event.get("name", "").startswith("sort.") for event in shown(tmp_path))


def test_register_subprocess(serve, start, tmp_path):
    child = start(build("scoped.c"))
    server = serve("--pid", child.pid, "--sources", "scopes")
    parent = start(environments.python("jax"), "-c", PARENT, child.pid, server.port)

    def trace(folder, meanwhile):
        assert parent.ask(tmp_path / folder) == "tracing"
        meanwhile()
        assert parent.ask("") == "done"
        return shown(tmp_path / folder)

    events = trace("good", lambda: (server.wait_for("recording "), child.ask("work 6")))
    (outer,) = (event for event in events if event.get("name") == "parent")
    inner = [event for event in events if event.get("name", "").startswith("work")]
    assert len(inner) == 6
    assert all(outer["ts"] < event["ts"] < outer["ts"] + outer["dur"] for event in inner)

    child.kill()
    events = trace("bad", lambda: server.wait_for("have ended"))
    assert any("recorded nothing" in event.get("name", "") for event in events)
