"""Programs that use NVTX, and what a recording of them holds."""

import collections
import ctypes
import errno
import os
import struct
import subprocess
import sys
from pathlib import Path

import builds
import toolkits
from harness import Target, read_line
from injecting import ALLOW, ERRNO, seccomp_filter

WIDE = "\u00e9\u4e16\U0001f600"
UNKNOWN = "(registered string)"
VARIABLE = "NVTX_INJECTION64_PATH"
PATCHED = 24  # slots: 15 calls, and the results of 9
FORMS = [
    *("push ex", "mark", f"mark wide {WIDE}", "mark ex", "start", "start wide", "start ex"),
    *("domain push", "domain mark", "domain start"),
]


PYTHON_JOB = (sys.executable, builds.PROGRAMS / "nvtx_job.py")


def job(*flags, **options):
    return builds.program("nvtx_job.c", "-pthread", *flags, **options)


def plugin():
    return job("-DPLUGIN", "-shared", "-fPIC", name="libplugin.so")


def shared_job(library):
    """Only CUDA 12.1 has the headers that declare the calls as a library's."""
    folder = toolkits.lib("12.1" if library == "nvToolsExt" else toolkits.MAIN)
    return job("-DSHARED", folder / f"lib{library}.so", f"-Wl,-rpath,{folder}", version="12.1")


def tool_environment(log, variable=VARIABLE, *flags):
    tool = builds.program("nvtx_tool.c", "-shared", "-fPIC", *flags, name="libtool.so")
    return {**os.environ, variable: str(tool), "NVTX_TOOL_LOG": str(log)}


def denying(call, folder):
    """Options that start ebprof as a container runtime does, with a system call refused."""
    path = seccomp_filter(folder / "filter", ALLOW, {call: ERRNO | errno.EPERM})
    code = ctypes.create_string_buffer(Path(path).read_bytes())
    set_seccomp, with_filter = 22, 2

    def install():
        program = struct.pack("HP", len(code) // 8, ctypes.addressof(code))
        assert ctypes.CDLL(None).prctl(set_seccomp, with_filter, program) == 0

    return {"preexec_fn": install}


def events(recording):
    return [e for e in recording.events if e.get("cat") == "nvtx" and e["ph"] in "XiI"]


def by_name(recording):
    return {event["name"]: event for event in events(recording)}


def names(recording):
    return collections.Counter(event["name"] for event in events(recording))


def nested(count):
    return {"outer": count, "inner": count}


def end(span):
    return span["ts"] + span["dur"]


class Launched(Target):
    """The command of a running ebprof, whose pipes it shares."""

    def __init__(self, record, *arguments, **options):
        self.recording = record(*arguments, stdin=subprocess.PIPE, **options)
        self.process = self.recording.process
        assert read_line(self.process.stdout) == "ready\n"
