"""The Python package's scopes on each release of CPython, and on one with no GIL."""

import shutil
import subprocess

import pytest
import pythons
from harness import INCLUDE, ROOT
from test_python_scopes import TestOnEachRelease, recording, target, trace  # noqa: F401


@pytest.fixture(scope="module", params=[*pythons.VERSIONS, "3.14t"])
def python(request, tmp_path_factory):
    """These interpreters have no pip, so the compiler is run here."""
    version, site = request.param, tmp_path_factory.mktemp("site")
    program = pythons.free_threaded() if version.endswith("t") else pythons.interpreter(version)
    shutil.copytree(ROOT / "sdk/python/ebprof", site / "ebprof")
    command = ["gcc", "-O2", "-Wall", "-Werror", "-shared", "-fPIC", f"-I{INCLUDE}"]
    command += [f"-I{program.parents[1]}/include/python{version}", "-o", site / "ebprof/_native.so"]
    subprocess.run([*command, *(ROOT / "sdk/python/native").glob("*.c")], check=True)
    return program, site


def test_it_does_not_bring_the_gil_back(python, target):  # noqa: F811
    assert target.ask("has_gil") == str(python[0] != pythons.free_threaded())
