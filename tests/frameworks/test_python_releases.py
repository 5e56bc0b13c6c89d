"""The source python, on each release of CPython that it reads."""

import os
import subprocess
from types import SimpleNamespace

import pytest
import pythons
from python_checks import (
    RATE,
    PythonChecks,
    check_callback,
    check_held,
    embedding,
    record_refusal,
)
from python_stacks import job_command, on_cpu_stacks


class TestRelease(PythonChecks):
    @pytest.fixture(scope="class", params=pythons.VERSIONS)
    @classmethod
    def python(cls, request):
        version = request.param
        headers = pythons.prefix(version) / f"include/python{version}"
        return SimpleNamespace(
            version=version, program=pythons.interpreter(version), headers=headers
        )

    def test_a_program_with_a_stripped_libpython(self, python, start, record, tmp_path):
        prefix, name = pythons.prefix(python.version), f"libpython{python.version}.so.1.0"
        subprocess.run(["strip", prefix / "lib" / name, "-o", tmp_path / name], check=True)
        env = {**os.environ, "PYTHONHOME": prefix, "LD_LIBRARY_PATH": f"{tmp_path}:{prefix}/lib"}
        target = start(*job_command(embedding(python.headers, prefix / "lib" / name)), env=env)
        recording = record("--pid", target.pid, *RATE)
        target.ask("callback 0.1")
        answer = target.ask("hold 1")
        check_callback(on_cpu_stacks(recording.stop()))
        check_held(recording, target.pid, 1, answer)


def test_a_free_threaded_build_is_unavailable(start, record):
    record_refusal(pythons.free_threaded(), "free-threaded builds cannot be read", start, record)
