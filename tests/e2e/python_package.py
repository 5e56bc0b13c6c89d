"""The Python package, built once as a user's pip would build it. As a program, prints where."""

import fcntl
import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from harness import BUILD, EBPROF, ROOT

HOME = BUILD / "tests/package"
SITE = HOME / "site"
# The tests' environment has the pinned setuptools, so that nothing is downloaded.
PYTHON = Path(os.environ.get("EBPROF_VENV", sys.prefix), "bin/python")
TOP_FILES = ["README.md", "pyproject.toml", "setup.py", "MANIFEST.in", "docs/python-package.md"]


def copy_sources(folder):
    """setuptools writes into the tree that it builds."""
    shutil.copytree(ROOT / "sdk", folder / "sdk", ignore=shutil.ignore_patterns("*.egg-info"))
    (folder / "docs").mkdir()
    for name in TOP_FILES:
        shutil.copy(ROOT / name, folder / name)
    return folder


def backend(hook, folder, before=""):
    code = f"{before}\nfrom setuptools import build_meta\nbuild_meta.{hook}('dist')"
    subprocess.run([PYTHON, "-c", code], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    (made,) = (folder / "dist").iterdir()
    return made


@functools.cache
def site():
    """A folder for PYTHONPATH, installed from a wheel that was made from the sdist."""
    inputs = [*(ROOT / "sdk").rglob("*.*"), *(ROOT / name for name in TOP_FILES)]
    HOME.parent.mkdir(parents=True, exist_ok=True)
    lock = os.open(HOME.parent, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if SITE.exists() and SITE.stat().st_mtime > max(path.stat().st_mtime for path in inputs):
            return SITE
        shutil.rmtree(HOME, ignore_errors=True)
        sdist = backend("build_sdist", copy_sources(HOME / "sources"))
        pip = [PYTHON, "-m", "pip", "install", "-q", "--disable-pip-version-check", "--no-index"]
        pip += ["--no-build-isolation", "--no-cache-dir", "--target", HOME / "new", sdist]
        subprocess.run(pip, check=True, stdout=sys.stderr)
        (HOME / "new").rename(SITE)
        return SITE
    finally:
        os.close(lock)


def environment(folder=None, **variables):
    inherited = {key: value for key, value in os.environ.items() if key != "EBPROF_SERVER"}
    ours = {"PYTHONPATH": folder or site(), "EBPROF_PROGRAM": EBPROF, **variables}
    return inherited | {key: str(value) for key, value in ours.items()}


if __name__ == "__main__":
    print(site())
