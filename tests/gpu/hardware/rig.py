"""What a check is given: it starts targets and recordings, and ends them afterwards."""

import os
import sys
from pathlib import Path

from harness import BUILD, Recording, Target

HERE = Path(__file__).resolve().parent


class NotRun(Exception):
    """The host lacks something that the check needs."""


def is_close(measured, expected, share, slack=0):
    return abs(measured - expected) <= share * expected + slack


class Rig:
    def __init__(self, machine, folder, say):
        self.machine, self.folder, self.say = machine, folder, say
        self.targets, self.recordings = [], []

    def fact(self, text):
        """Printed whether or not the check passes."""
        self.say(f"    {text}")

    def assert_timing(self, holds):
        """For what a busy CPU can upset. It counts on hardware, and not on the stand-ins."""
        assert holds or self.machine.is_simulated, "the times above are too far apart"

    def need(self, condition, why_not):
        if not condition:
            raise NotRun(why_not)

    def need_uprobes(self):
        self.need(not self.machine.why_no_uprobes, self.machine.why_no_uprobes)

    def need_agent(self):
        self.need(not self.machine.why_no_ptrace, self.machine.why_no_ptrace)

    def need_torch(self):
        self.need(not self.machine.why_no_torch, self.machine.why_no_torch)

    def need_gpus(self, count):
        self.need(len(self.machine.gpus) >= count, f"it takes {count} GPUs")

    def environment(self):
        """With the bundle's libcudart, and a libcupti that suits the driver, after the host's."""
        major = 13 if self.machine.cuda_version >= 13000 else 12
        folders = [os.environ.get("LD_LIBRARY_PATH"), str(BUILD / f"cuda{major}")]
        return {**os.environ, "LD_LIBRARY_PATH": ":".join(filter(None, folders))}

    def program(self, name):
        """The command for one of PROGRAMS. Run it with `environment()`."""
        if self.machine.manifest["programs"][name].endswith(".cu"):
            self.need(not self.machine.why_no_runtime, self.machine.why_no_runtime)
        loader = [BUILD / "load"] if self.machine.glibc_is_older else []
        return [*loader, BUILD / "programs" / name]

    def start(self, *command, **options):
        errors = self.folder / f"target{len(self.targets)}.stderr"
        # Listed before it starts, so that one which never gets ready is ended too.
        target = Target.__new__(Target)
        self.targets.append(target)
        with errors.open("w") as stderr:
            target.__init__(*command, stderr=stderr, **options)
        return target

    def start_program(self, name, *arguments, **variables):
        return self.start(*self.program(name), *arguments, env={**self.environment(), **variables})

    def start_torch(self, script, *arguments):
        """A script in this folder, with PyTorch's own CUDA libraries."""
        self.need_torch()
        return self.start(sys.executable, HERE / script, *arguments)

    def record(self, *arguments, **options):
        """Returns once ebprof says that it is recording."""
        folder = self.folder / f"recording{len(self.recordings)}"
        recording = Recording.__new__(Recording)
        self.recordings.append(recording)
        recording.__init__(folder, *arguments, **options)
        return recording

    def close(self):
        for started in (*self.recordings, *self.targets):
            if hasattr(started, "process"):
                started.kill()
