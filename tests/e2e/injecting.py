"""Runs the injector alone, through programs/inject/driver.c, and looks at its targets."""

import functools
import json
import os
import re
import signal
import struct
import subprocess
from pathlib import Path
from types import SimpleNamespace

import builds
from harness import BUILD, PATIENCE, PROGRAMS, ROOT, build, wait_until

AGENT = BUILD / "embedded/agent.so"
ALLOW, KILL, TRAP, ERRNO, NOTIFY = 0x7FFF0000, 0x80000000, 0x30000, 0x50000, 0x7FC00000


@functools.cache
def driver():
    parts = ["inject/*.[cS]", "base/*.c", "unwind/*.c", "target/unwind_table.c"]
    parts += [f"target/{name}.c" for name in ("cgroup", "elf_file", "mappings", "process")]
    sources = sorted(source for part in parts for source in ROOT.glob(f"user/{part}"))
    inputs = [BUILD / source.relative_to(ROOT).with_suffix(".o") for source in sources]
    inputs.append(PROGRAMS / "inject/driver.c")
    command = ["gcc", "-O2", "-D_GNU_SOURCE", f"-I{ROOT}/user", *inputs, "-Wl,--wrap=ptrace"]
    return builds.cached([*command, "-lelf", "-lxxhash", "-lm"], inputs, "driver")


def library(*flags):
    """Like the agent, it asks for no version of glibc."""
    return build("inject/library.c", "-shared", "-fPIC", "-nostdlib", *flags)


def churn_library():
    return builds.program("churn.c", "-D_GNU_SOURCE", "-shared", "-fPIC")


def witness():
    return build("inject/witness_x86_64.c")


def places(*flags):
    return build("inject/places.c", "-rdynamic", *flags)


def begin(pid, *step_and_signal, patience=PATIENCE / 2, image=None, wrapper=(), **options):
    function = "ebprof_agent_open" if image == AGENT else "count_call"
    arguments = [pid, image or library(), function, int(patience * 1000), *step_and_signal]
    command = [*wrapper, driver(), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, **options)


def outcome(process):
    """None if the injector was killed."""
    try:
        output = process.communicate(timeout=PATIENCE)[0]
    finally:
        process.kill()
    assert process.returncode in (0, -signal.SIGKILL)
    return SimpleNamespace(**json.loads(output)) if output else None


def attempt(pid, *step_and_signal, **options):
    return outcome(begin(pid, *step_and_signal, **options))


def inject(pid, **options):
    result = attempt(pid, **options)
    assert result.error == "", result.error
    return result


def refusal(pid, cause, patience=0.1, **options):
    """Asserts that the process is left alone for this cause, and returns the whole message."""
    errors = []

    def is_refused_for_cause():
        errors.append(attempt(pid, patience=patience, **options).error)
        assert errors[-1], "it was entered"
        # On a busy machine, a thread may not get as far as to be judged.
        return not re.search("did not stop in time|stuck in the kernel", errors[-1]) or (
            cause in errors[-1]
        )

    before = code_of(pid)
    wait_until(is_refused_for_cause)
    assert cause in errors[-1], errors[-1]
    assert re.search(r"; \w+ ", errors[-1]), "it gives no remedy"
    assert code_of(pid) == before
    return errors[-1]


def code_of(pid):
    """The executable mappings, with how much of each was written to."""
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    return re.findall(r"^(\S+ ..x. .*)\n(?:.*\n)*?Anonymous: +(\d+)", smaps, re.M)


def status(tid, field):
    return re.search(rf"^{field}:\s*(\S+)", Path(f"/proc/{tid}/status").read_text(), re.M)[1]


def threads(pid):
    return os.listdir(f"/proc/{pid}/task")


def wait_until_asleep(pid):
    wait_until(lambda: all(status(tid, "State") != "R" for tid in threads(pid)))


def enter(target, call):
    """Has the witness make a call, or spin."""
    assert target.ask(call) == "entering"
    if call != "spin":
        wait_until_asleep(target.pid)
    return target


def go(target, place):
    assert target.ask(place) == "there"
    if place != "busy-calls":
        wait_until_asleep(target.pid)
    return target


@functools.cache
def call_numbers():
    text = subprocess.check_output(["gcc", "-E", "-dM", "-include", "asm/unistd.h", "-"], input=b"")
    return {name: int(value) for name, value in re.findall(r"__NR_(\w+) (\d+)", text.decode())}


def seccomp_filter(path, default, actions):
    """Writes a filter that gives each named call its action, and returns its path."""
    code = [(0x20, 0, 0, 0)]
    for name, action in actions.items():
        code += [(0x15, 0, 1, call_numbers()[name]), (0x06, 0, 0, action)]
    code.append((0x06, 0, 0, default))
    path.write_bytes(b"".join(struct.pack("HBBI", *instruction) for instruction in code))
    return str(path)


def allow_what_is_asked(allowed, error):
    calls = re.search(r"would kill it for ([^;]+)", error)[1].split(", ")
    allowed.update(dict.fromkeys(calls, ALLOW))
