"""Builds and starts target programs, runs ebprof on them, and reads what it wrote."""

import functools
import hashlib
import json
import os
import select
import signal
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("EBPROF_BUILD", ROOT / "build"))
EBPROF = BUILD / "ebprof"
PROGRAMS = ROOT / "tests/e2e/programs"
INCLUDE = ROOT / "sdk/include"
# Only a hang should reach this, however slow the machine is.
PATIENCE = float(os.environ.get("EBPROF_TEST_PATIENCE", 120))


@functools.cache
def build(source, *flags, compiler=None, name=None):
    """Compiles tests/e2e/programs/SOURCE, unless that was done since it last changed."""
    path = PROGRAMS / source
    compiler = compiler or ("gcc" if path.suffix == ".c" else "g++")
    key = hashlib.sha256(repr((source, flags, compiler)).encode()).hexdigest()[:12]
    program = BUILD / "tests/programs" / key / (name or path.stem)
    inputs = [path, *PROGRAMS.rglob("*.h"), *INCLUDE.rglob("*.h")]
    if not program.exists() or program.stat().st_mtime < max(p.stat().st_mtime for p in inputs):
        program.parent.mkdir(parents=True, exist_ok=True)
        command = [compiler, "-O2", "-g", "-pthread", f"-I{INCLUDE}", f"-I{PROGRAMS}", path]
        subprocess.run([*command, *flags, "-o", program], check=True)
    return program


@functools.cache
def build_go(source):
    program = BUILD / "tests/programs" / Path(source).stem
    environment = os.environ | {"GOCACHE": str(program.parent / "go-cache"), "CGO_ENABLED": "0"}
    subprocess.run(["go", "build", "-o", program, PROGRAMS / source], check=True, env=environment)
    return program


def run(*arguments, check=True, **options):
    """Runs ebprof to its end."""
    options.setdefault("text", True)
    result = subprocess.run(
        [EBPROF, *map(str, arguments)], capture_output=True, timeout=PATIENCE, **options
    )
    assert not check or result.returncode == 0, result.stderr
    return result


def read_line(pipe):
    """One line from an unbuffered pipe, or "" at its end."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([pipe], [], [], PATIENCE)[0], f"no whole line came: {line!r}"
        if not (byte := os.read(pipe.fileno(), 1)):
            break
        line += byte
    return line.decode(errors="replace")


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


class Target:
    """A program that prints "ready", then obeys one command a line and answers each with a line."""

    def __init__(self, *command, **options):
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
            **options,
        )
        self.pid = self.process.pid
        assert self.read() == "ready"

    def read(self):
        return read_line(self.process.stdout).rstrip("\n")

    def tell(self, command):
        self.process.stdin.write(f"{command}\n".encode())

    def ask(self, command):
        self.tell(command)
        return self.read()

    def finish(self):
        """Closes its input and returns its exit status."""
        self.process.stdin.close()
        return self.process.wait(PATIENCE)

    def kill(self):
        """Ends it, and the children that are left in its process group."""
        try:
            os.killpg(self.pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
        self.process.wait()


class Recording:
    """A running ebprof, from the moment that it says every source is armed."""

    def __init__(self, folder, *arguments, within=(), **options):
        self.folder = Path(folder)
        self.process = subprocess.Popen(
            [*within, EBPROF, "-o", folder, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            **options,
        )
        self.stderr = line = ""
        while not line.startswith("recording"):
            line = read_line(self.process.stderr)
            assert line, f"ebprof ended early: {self.stderr}"
            self.stderr += line

    def wait(self):
        """Waits for it to end by itself."""
        stdout, stderr = self.process.communicate(timeout=PATIENCE)
        self.summary = stdout.decode()
        self.stderr += stderr.decode()
        assert self.process.returncode == 0, self.stderr
        return self

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        return self.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    @functools.cached_property
    def report(self):
        return report(self.folder)

    @functools.cached_property
    def events(self):
        return chrome_events(self.folder)

    def spans(self, cat=None, name=None):
        return spans(self.events, cat, name)

    def source(self, name):
        return next(source for source in self.report["sources"] if source["name"] == name)

    def counters(self, name):
        return [counter for counter in self.report["counters"] if counter["name"] == name]

    def count(self, name):
        return sum(op["count"] for op in self.report["ops"] if op["name"] == name)


def report(path):
    return json.loads(run("report", path, "--json").stdout)


def own_ops(result):
    """Without the waits for storage that any program has on a cold or slow disk."""
    return [op for op in result["ops"] if op["cat"] not in ("io", "block")]


def is_storage_wait(event):
    args = event.get("args", {})
    return event["cat"] == "block" or (
        event["cat"] == "io"
        and ("call" in args or "mount" in args or event["name"].startswith("page fault"))
    )


def chrome_events(folder):
    return json.loads((Path(folder) / "trace.json").read_bytes())["traceEvents"]


def spans(events, cat=None, name=None):
    """Waits for storage are left out, unless they are asked for."""
    return [
        event
        for event in events
        if event["ph"] == "X"
        and cat in (None, event["cat"])
        and name in (None, event["name"])
        and (cat or name or not is_storage_wait(event))
    ]
