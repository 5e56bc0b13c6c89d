"""The inputs that the tests of formats and viewers share. PYTEST_DONT_REWRITE"""

import collections
import contextlib
import json
import subprocess

import pytest
from harness import BUILD, PATIENCE, ROOT, Recording, Target, build, wait_until
from network import two_hosts
from plugins import DEVICE, plugin
from readers import FORMATS

STEPS = 20
AWKWARD_NAMES = [
    'quote" back\\slash',
    "line\nbreak\ttab\x01\x1b[31m",
    "bad\ufffd\ufffd(",
    "caf\xe9 \U0001f525",
    "</script>#a=1,b#",
]

# The scope began between `before` and `entered`, and ended between `leaving` and `after`.
Logged = collections.namedtuple("Logged", "tid name depth before entered leaving after")


@pytest.fixture(scope="session")
def logged(tmp_path_factory):
    """Attaches to a running program, and writes every format. Adds `pid` and `log`."""
    folder = tmp_path_factory.mktemp("logged") / "out"
    target = Target(build("logged_scopes.c"))
    recording = None
    try:
        target.ask("run 2")  # before the recording, so not in it
        recording = Recording(folder, "--pid", target.pid, "--format", "chrome,xspace,perfetto")
        entries = json.loads(target.ask(f"run {STEPS}"))[:-1]
        target.ask("names")
        recording.stop()
    finally:
        target.kill()
        if recording:
            recording.kill()
    recording.pid = target.pid
    recording.log = sorted((Logged(*entry) for entry in entries), key=lambda scope: scope.before)
    return recording


def linked_to_exporters(source):
    """Builds a program that fills a timeline and exports it, with ebprof's own objects."""
    program = BUILD / "tests/programs" / source.stem
    objects = [
        BUILD / path.relative_to(ROOT).with_suffix(".o")
        for part in ("exporters", "gpu", "user")
        for path in (ROOT / part).rglob("*.c")
        if "inside" not in path.parts
    ]
    newest = max(path.stat().st_mtime for path in (source, *objects, *ROOT.glob("tests/unit/*.h")))
    if not program.exists() or program.stat().st_mtime < newest:
        program.parent.mkdir(parents=True, exist_ok=True)
        flags = ["-D_GNU_SOURCE", f"-I{ROOT}", f"-I{ROOT}/user", "-lxxhash", "-lz", "-lm"]
        # From an archive, the linker takes only what the program needs.
        archive = program.with_suffix(".a")
        archive.unlink(missing_ok=True)
        subprocess.run(["ar", "qcsT", archive, *objects], check=True)
        subprocess.run(["gcc", source, archive, *flags, "-o", program], check=True)
    return program


def export_synthetic(folder, *arguments, source=ROOT / "tests/e2e/synthetic_timeline.c"):
    command = [linked_to_exporters(source), folder, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=PATIENCE)


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    folder = tmp_path_factory.mktemp("synthetic")
    export_synthetic(folder)
    return folder


@pytest.fixture(scope="session")
def exchanged(tmp_path_factory):
    """The folder of a recording of the two-host example, behind a rate limit, with a plugin."""
    program = build(ROOT / "examples/exchange.c", "-D_GNU_SOURCE")
    folder = tmp_path_factory.mktemp("exchanged") / "out"
    with two_hosts() as (here, there), contextlib.ExitStack() as running:
        here.limit_rate("200mbit")
        for host, role in (there, "listen"), (here, "connect"):
            rank = Target(*host.command(program, role, there.address, 7000))
            running.callback(rank.kill)

        def sent():
            return json.loads(here.run(*"ip -j -s link show wire".split()))[0]["stats64"]["tx"]

        options = "--format", ",".join(FORMATS), "--plugin", plugin(DEVICE)
        recording = Recording(folder, "--pid", rank.pid, *options)
        running.callback(recording.kill)
        enough = sent()["bytes"] + (20 << 20)
        wait_until(lambda: sent()["bytes"] > enough)
        recording.stop()
    return folder
